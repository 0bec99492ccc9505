// The tables against real compilers. Only a cubin proves that a target has an instruction.
#include <gtest/gtest.h>

#include <algorithm>

#include "cuda/names.hpp"
#include "cuda/nvrtc.hpp"
#include "cuda/search.hpp"
#include "platform/text.hpp"
#include "target/features.hpp"
#include "target/gpus.hpp"

namespace kiln::target {
namespace {

/// PTX that may use the registers r (32 bits), d (64 bits), h (8 bits), f (float) and p (predicate).
std::string_view probe_of(Feature feature) {
  switch (feature) {
    case Feature::f16_math:
      return "fma.rn.f16x2 r, r, r, r;";
    case Feature::dp4a:
      return "dp4a.s32.s32 r, r, r, r;";
    case Feature::mma_k8:
      return "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {f0,f1,f2,f3}, {r,r}, {r}, {f,f,f,f};"
             "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {r0,r1}, {r}, {r}, {r,r};"
             "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r}, [r];";
    case Feature::mma_k16:
      return "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {f0,f1,f2,f3}, {r,r,r,r}, {r,r}, {f,f,f,f};"
             "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {r0,r1,r2,r3}, {r,r,r,r}, {r,r}, {r,r,r,r};";
    case Feature::cp_async:
      return "cp.async.cg.shared.global [r], [d], 16;";
    case Feature::mbarrier:
      return "mbarrier.init.shared.b64 [r], 1;";
    case Feature::mma_fp8:
      return "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {f0,f1,f2,f3}, {r,r,r,r}, {r,r}, {f,f,f,f};";
    case Feature::cluster:
      return "barrier.cluster.arrive;";
    case Feature::bulk_copy:
      return "mbarrier.arrive.expect_tx.shared.b64 _, [r], 16;"
             "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [r], [d], 16, [r];";
    case Feature::setmaxnreg:
      return "setmaxnreg.dec.sync.aligned.u32 40;";
    case Feature::wgmma:
      return "wgmma.fence.sync.aligned;"
             "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {f0,f1,f2,f3}, d, d, p, 1, 1, 0, 0;";
    case Feature::tcgen05:
      return "tcgen05.mma.cta_group::1.kind::f16 [r], d, d, r, p;";
    case Feature::block_scaled_mma:
      return "mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0"
             " {f0,f1,f2,f3}, {r,r,r,r}, {r,r}, {f,f,f,f}, r, {0,0}, r, {0,0};";
    case Feature::cvt_e2m1:
      return "cvt.rn.satfinite.e2m1x2.f32 h, f, f;";
  }
  return {};
}

class RealCompiler : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const auto files = cuda::find_libraries(cuda::folders_below(cuda::Path(KILN_TOOLKITS_DIR) / GetParam()),
                                            cuda::file_prefix("nvrtc"));
    if (files.empty()) GTEST_SKIP() << "NVRTC " << GetParam() << " is missing; ./test installs it";
    nvrtc.emplace(files.front());
    abilities = {nvrtc->version(), nvrtc->architectures()};
  }

  [[nodiscard]] std::vector<Target> cubin_targets() const {
    std::vector<Target> targets;
    for (const int architecture : abilities.architectures) {
      for (const auto kind : {Target::Kind::plain, Target::Kind::family, Target::Kind::specific})
        targets.push_back({architecture, kind});
    }
    return targets;
  }

  [[nodiscard]] cuda::Compilation assemble(std::string_view ptx, const Target& target) const {
    std::vector<std::string> options{"-arch=" + target.name()};
    if (abilities.version >= 12080) options.emplace_back("--minimal");
    return nvrtc->compile(
        {.source = text::cat("__global__ void probe() { asm volatile(\"{ .reg .b32 r, r<4>; .reg .b64 d; "
                             ".reg .b8 h; .reg .f32 f, f<4>; .reg .pred p; ",
                             ptx, " }\"); }"),
         .options = options});
  }

  std::optional<cuda::Nvrtc> nvrtc;
  Abilities abilities;
};

TEST_P(RealCompiler, HasTheArchitecturesThatTheTableSays) {
  std::vector<int> expected;
  for (const Architecture& gpu : architectures()) {
    if (abilities.version >= gpu.first_compiler && (gpu.last_compiler == 0 || abilities.version <= gpu.last_compiler)) {
      expected.push_back(gpu.capability);
    }
  }
  EXPECT_EQ(abilities.architectures, expected);
}

TEST_P(RealCompiler, KnowsTheSuffixesThatKilnExpects) {
  for (const Target& target : cubin_targets())
    EXPECT_EQ(assemble("", target).succeeded, knows(abilities, target)) << target.name();
}

TEST_P(RealCompiler, AssemblesEachFeatureExactlyWhereTheTableSays) {
  for (const Target& target : cubin_targets()) {
    if (!knows(abilities, target)) continue;
    for (const FeatureRule& rule : feature_rules()) {
      const cuda::Compilation result = assemble(probe_of(rule.feature), target);
      EXPECT_EQ(result.succeeded, assembles(rule.feature, target, abilities.version))
          << rule.name << " on " << target.name() << "\n"
          << result.log;
    }
    EXPECT_EQ(assemble("griddepcontrol.wait;", target).succeeded, has_pdl(target.architecture)) << target.name();
  }
}

INSTANTIATE_TEST_SUITE_P(Versions, RealCompiler, ::testing::Values("11.8", "12.8", "13.0", "13.4"),
                         [](const auto& run) {
                           return text::cat("nvrtc", text::join(text::split(run.param, '.'), "_"));
                         });

}  // namespace
}  // namespace kiln::target
