// The family for few rows of floats, such as a router's or the first half of a LoRA.
#include <algorithm>

#include "ops/matmul/group.hpp"
#include "ops/matmul/tuning.hpp"

namespace kiln::ops {
namespace {

using gpu::NarrowGeometry;

/// The mail takes as long as one more step of each warp.
int splits_of(const gpu::Product& product, int room) {
  const int steps = gpu::ceil_div(product.columns, NarrowGeometry::kWarps * NarrowGeometry::kStepColumns);
  const int splits = std::clamp(std::min(steps, room), 1, NarrowGeometry::kMostSplits);
  return gpu::ceil_div(steps, splits) + 1 < steps ? splits : 1;
}

class Narrow final : public GroupFamily {
 public:
  [[nodiscard]] std::vector<Method> methods(Method::Math math, const Bucket& /*bucket*/,
                                            const Profile& /*profile*/) const override {
    Method method{.family = Method::Family::narrow, .math = math, .stream_bytes = NarrowGeometry::kSharedBytes};
    method.shape.tokens = NarrowGeometry::kTokens;
    method.shape.warps = NarrowGeometry::kWarps;
    return {method};
  }

  [[nodiscard]] std::string name(const Method& /*method*/) const override { return "narrow.f32"; }

  [[nodiscard]] std::vector<Candidate> kernels(const Method& /*method*/, const quant::FormatInfo& format,
                                               bool /*experts*/) const override {
    return {
        jit::builtin_kernel({}, {format.header, "matmul/narrow.cuh"}, text::cat("narrow_matmul<", format.type, ">"))};
  }

  void launch_group(Planner& planner, const Group& group) const override {
    if (group.product().gated) throw Error(ErrorCode::invalid_argument, "the kernel for few rows takes no gate");
    for (const Group& run : group.by_kernels()) {
      NarrowGeometry geometry{};
      int blocks = 0;
      for (std::size_t i = 0; i < gpu::Products::kMost; ++i) {
        geometry.first_blocks[i] = blocks;
        if (i < run.size()) blocks += gpu::ceil_div(run.product(i).rows, gpu::kStripRows);
      }
      // A block takes its tokens one after the other, so it has as few as keep the launch in one wave.
      const int slots = run.product().slots, wave = tuning::narrow_blocks_per_sm * multiprocessors(planner.share());
      geometry.tokens = std::min(gpu::ceil_div(slots, std::max(wave / blocks, 1)), NarrowGeometry::kTokens);
      const int groups = gpu::ceil_div(slots, geometry.tokens),
                splits = splits_of(run.product(), wave / (blocks * groups));
      const Launch config{.grid = Dim3(blocks, groups, splits), .block = Dim3(gpu::kWarpSize, NarrowGeometry::kWarps)};
      if (splits == 1) {
        planner.launch(run.kernels().choice, 0, config, run.products(), geometry);
        continue;
      }
      Scratch scratch = planner.scratch();
      geometry.mailboxes = scratch.mailboxes();
      planner.launch(run.kernels().choice, 0, config, run.products(), geometry);
    }
  }
};

}  // namespace

const Family& narrow_family() {
  static constexpr Narrow family;
  return family;
}

}  // namespace kiln::ops
