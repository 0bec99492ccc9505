// What is decided on the host: the ladder, the grids and the refusals.
#include "ops/attention/plan.hpp"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "jit/engine.hpp"
#include "jit/gate.hpp"
#include "ops/attention/grid.hpp"
#include "ops/attention/operands.hpp"

namespace kiln::ops {
namespace {

using gpu::attention::TileLayout;
using testing::HasSubstr;
using testing::StartsWith;

AttentionShape llama(std::int64_t queries, std::int64_t keys = 4096, Format format = Format::f16) {
  return checked(
      {.queries = queries, .keys = keys, .heads = 32, .kv_heads = 8, .head_size = 128, .key_format = format});
}

jit::Rung first_usable(const Profile& profile, const jit::Ladder& ladder) {
  for (const jit::Rung& rung : ladder.rungs) {
    if (!jit::gate(rung, profile, Precision::f16)) return rung;
  }
  return {};
}

std::string chosen(const Profile& profile, const AttentionShape& shape) {
  return first_usable(profile, attention_ladder(profile, kind_of(shape)).ladder).name;
}

Profile profile_of(const char* target) { return parse_targets(target).at(0); }

TEST(AttentionPlan, OnlyHopperGetsWgmmaAndOnlyTensorCoresGetMma) {
  for (const Profile& profile : parse_targets("all")) {
    const char* many = profile.capability == 90 ? "wgmma" : profile.capability >= 70 ? "mma" : "portable";
    EXPECT_THAT(chosen(profile, llama(512)), StartsWith(many)) << profile.name;
    EXPECT_THAT(chosen(profile, llama(4)), StartsWith(profile.capability >= 70 ? "split" : "portable")) << profile.name;
    const char* one = profile.capability >= 75 ? "direct" : profile.capability >= 70 ? "split" : "portable";
    EXPECT_THAT(chosen(profile, llama(1)), StartsWith(one)) << profile.name;
  }
}

TEST(AttentionPlan, AGtx1660AndBf16BeforeAmpereTakeThePortableRung) {
  Profile turing = profile_of("75");
  EXPECT_EQ(chosen(profile_of("70"), llama(512, 512, Format::bf16)), "portable");
  EXPECT_EQ(chosen(turing, llama(512, 512, Format::bf16)), "portable");
  turing.tensor_cores = false;
  EXPECT_EQ(chosen(turing, llama(512)), "portable");
  EXPECT_EQ(chosen(turing, llama(1)), "portable");
}

TEST(AttentionPlan, EveryGpuHasARungForEveryKindEvenWith28KiB) {
  for (Profile profile : parse_targets("all")) {
    for (const int smpbo : {profile.smpbo, 28 << 10}) {
      profile.smpbo = smpbo;
      for (const Format format : attention_formats) {
        for (const jit::Ladder& ladder : attention_ladders(profile, format, format, 0)) {
          EXPECT_NE(first_usable(profile, ladder).name, "") << profile.name << ": " << ladder.subject;
        }
      }
    }
  }
}

TEST(AttentionPlan, WarmUpCoversEveryLengthWithThreeKernels) {
  const Profile profile = profile_of("90");
  std::set<std::string> warmed, wanted;
  for (const jit::Ladder& ladder : attention_ladders(profile, Format::q8_0, Format::q8_0, 128)) {
    for (const Candidate& kernel : first_usable(profile, ladder).kernels) warmed.insert(kernel.entry);
  }
  for (std::int64_t queries = 1; queries < 100'000; queries += 1 + queries / 3) {
    const jit::Ladder ladder = attention_ladder(profile, kind_of(llama(queries, 7 * queries, Format::q8_0))).ladder;
    for (const Candidate& kernel : first_usable(profile, ladder).kernels) wanted.insert(kernel.entry);
  }
  EXPECT_EQ(warmed, wanted);
  EXPECT_EQ(warmed.size(), 3);
  EXPECT_TRUE(attention_ladders(profile, Format::f16, Format::f16, 584).empty());
}

/// Memory that nothing reads or writes.
class AttentionGrid : public testing::Test {
 protected:
  [[nodiscard]] gpu::attention::Operands operands(const AttentionShape& shape) {
    return operands_of({.shape = shape, .y = &floats_[4], .q = floats_.data(), .k = &floats_[8], .v = &floats_[8]},
                       shape);
  }
  AttentionRoom room(int multiprocessors, int resident) {
    return {multiprocessors, resident, flags_, std::span(scratch_.get(), 2 << 20), [this](std::size_t bytes) {
              EXPECT_LE(bytes, most_attention_scratch);
              return scratch_.get();
            }};
  }

  alignas(16) std::array<float, 12> floats_{};
  std::vector<std::uint32_t> flags_ = std::vector<std::uint32_t>(16384);
  std::unique_ptr<std::byte[]> scratch_{new std::byte[most_attention_scratch]};
};

TEST_F(AttentionGrid, OneQuerySpreadsOverTheMultiprocessorsUnlessTheKeysAreFew) {
  const gpu::attention::SplitLayout layout{128, 128, 8, true, 256, 256};
  EXPECT_EQ(split_launch(operands(llama(1, 4096)), 1, layout, room(132, 2)).grid.x, 16);
  EXPECT_EQ(split_launch(operands(llama(1, 1 << 20)), 1, layout, room(132, 2)).grid.x, 16);
  EXPECT_EQ(split_launch(operands(llama(1, 100)), 1, layout, room(132, 2)).grid.x, 1);
  EXPECT_EQ(split_launch(operands(llama(1)), 100, layout, room(132, 2)).grid.x, 1);
}

TEST_F(AttentionGrid, PassesCoverEveryTileOnceInBoundedMemory) {
  std::minstd_rand random(1);
  const auto up_to = [&](int bits) { return static_cast<int>(1 + random() % (2U << random() % bits)); };
  for (int trial = 0; trial < 300; ++trial) {
    const TileLayout layout = trial % 2 == 0 ? TileLayout{256, 256, 128, 64, 2} : TileLayout{128, 64, 64, 64, 0};
    const int kv_heads = up_to(5);
    const AttentionShape shape = checked({.queries = up_to(17),
                                          .keys = up_to(17) - 1,
                                          .heads = kv_heads * up_to(3),
                                          .kv_heads = kv_heads,
                                          .head_size = 128,
                                          .sequences = up_to(3)});
    const auto o = operands(shape);
    std::int64_t covered = 0;
    int next_key = 0;
    for (const auto& [pass, blocks] : pass_launches(o, shape.sequences, layout, room(up_to(8), 3))) {
      ASSERT_EQ(pass.first_key, next_key) << "a pass goes on from the one before";
      next_key += pass.key_tiles * layout.keys;
      if (next_key >= shape.keys) next_key = 0;
      ASSERT_LE(pass.key_tiles, gpu::attention::kMaxPassTiles);
      ASSERT_LE(pass.first_head + pass.heads, shape.sequences * kv_heads);
      covered += std::int64_t{pass.heads} * pass.row_tiles * pass.key_tiles;
    }
    EXPECT_EQ(covered, std::int64_t{shape.sequences} * kv_heads * gpu::ceil_div(o.rows, layout.rows) *
                           std::max(gpu::ceil_div(o.keys, layout.keys), 1));
  }
}

TEST_F(AttentionGrid, TheReciprocalDividesEveryRowExactly) {
  for (const int group : {1, 3, 7, 48, 32767}) {
    const auto o = operands(checked({.heads = group, .kv_heads = 1, .head_size = 64}));
    for (int row = (1 << 24) - 70'000; row < 1 << 24; ++row) {
      ASSERT_EQ(o.by_group.quotient(row), row / group);
    }
  }
}

TEST_F(AttentionGrid, RefusesWhatTheKernelsCannotTakeAndNamesIt) {
  const Device device = Runtime().target("90");
  const auto refusal = [&](const std::function<void(Attention&)>& spoil) -> std::string {
    Attention operation{.shape = llama(2), .y = &floats_[4], .q = floats_.data(), .k = &floats_[8], .v = &floats_[8]};
    spoil(operation);
    try {
      attention(device, operation);
    } catch (const Error& error) {
      return error.code() == ErrorCode::invalid_argument ? error.what() : "another error";
    }
    return "nothing";
  };
  EXPECT_EQ(refusal([](Attention&) {}), "another error");  // a profile launches nothing
  EXPECT_EQ(refusal([](Attention& a) { a.shape.queries = 0; }), "nothing");
  EXPECT_THAT(refusal([](Attention& a) { a.shape.head_size = 100; }), HasSubstr("multiple of 8 up to 576, not 100"));
  EXPECT_THAT(refusal([](Attention& a) { a.shape.value_size = 520; }), HasSubstr("value size"));
  EXPECT_THAT(refusal([](Attention& a) { a.shape.key_format = Format::q8_0, a.shape.head_size = 72; }),
              HasSubstr("multiple of 32"));
  EXPECT_THAT(refusal([](Attention& a) { a.shape.value_format = Format::q4_k; }), HasSubstr("not q4_k"));
  EXPECT_THAT(refusal([](Attention& a) { a.shape.kv_heads = 5; }), HasSubstr("32 heads cannot share 5"));
  EXPECT_THAT(refusal([](Attention& a) { a.shape.keys = -1; }), HasSubstr("keys must be from 0"));
  EXPECT_THAT(refusal([](Attention& a) { a.shape.queries = INT64_MAX; }), HasSubstr("queries must be"));
  EXPECT_THAT(refusal([](Attention& a) { a.v = nullptr; }), HasSubstr("v is null"));
  EXPECT_THAT(refusal([](Attention& a) { a.q = a.y; }), HasSubstr("overlap"));
  EXPECT_THAT(refusal([](Attention& a) { a.k_strides = {2056, 256, 0}; }), HasSubstr("of k must be multiples of 16"));
  EXPECT_THAT(refusal([](Attention& a) { a.mask = {a.k, 0}; }), HasSubstr("mask's heads"));
  EXPECT_THAT(refusal([](Attention& a) { a.scale = NAN; }), HasSubstr("finite"));
  EXPECT_THAT(refusal([](Attention& a) { a.softcap = 1e30F; }), HasSubstr("0, which means none"));
  EXPECT_THAT(refusal([](Attention& a) { a.alibi_max_bias = 8; }), HasSubstr("set causal"));
}

struct Toolchain {
  const char* toolkit;
  const char* target;
  Format format;
  int head_size;
};

class AttentionKernels : public testing::TestWithParam<Toolchain> {};

TEST_P(AttentionKernels, AssembleAndPassThePdlCheck) {
  const auto [toolkit, target, format, head_size] = GetParam();
  const auto folder = std::filesystem::path(KILN_TOOLKITS_DIR) / toolkit;
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "needs NVRTC " << toolkit;
  const Device device = Runtime({.nvrtc = folder}).target(target);
  for (const jit::Ladder& ladder : attention_ladders(device.profile(), format, format, head_size)) {
    const jit::Choice choice = jit::Engine::of(device)->select(ladder);
    EXPECT_EQ(choice.plan.name, first_usable(device.profile(), ladder).name);
    EXPECT_THAT(choice.plan.target, StartsWith("sm_"));
  }
}

INSTANTIATE_TEST_SUITE_P(
    Toolchains, AttentionKernels,
    testing::Values(Toolchain{"13.0", "90", Format::f16, 128}, Toolchain{"12.8", "90", Format::bf16, 256},
                    Toolchain{"12.8", "120", Format::q8_0, 128}, Toolchain{"11.8", "75", Format::q4_0, 64},
                    Toolchain{"12.8", "70", Format::f16, 128}, Toolchain{"11.8", "35", Format::q8_0, 128}),
    [](const auto& named) {
      return std::string("sm_") + named.param.target + '_' + std::string(name(named.param.format));
    });

}  // namespace
}  // namespace kiln::ops
