// The launches that a usable rung can make, for any GPU and product.
#include "ops/matmul/geometry.hpp"

#include <gtest/gtest.h>

#include <set>

#include "ops/matmul/vector_geometry.hpp"
#include "ops/matmul_draws.hpp"
#include "ops/scratch.hpp"

namespace kiln::test {
namespace {

using ops::Scratch;
using std::int64_t;
using Family = ops::Method::Family;

constexpr int most_blocks_across = 65535;  // a grid's y and z

/// One launch of a rung. The checks hold its plan against CUDA's limits, the rung's declarations and the product.
struct Launching {
  const ops::Method& method;
  const Candidate& kernel;
  const quant::FormatInfo& format;
  const Profile& profile;
  ops::Extent extent;

  template <class Plan>
  void check_limits(const Plan& plan) const {
    ASSERT_GT(plan.shared_bytes, 0) << "no division fits";
    EXPECT_LE(plan.shared_bytes, kernel.shared_bytes);
    EXPECT_GE(std::min({plan.grid.x, plan.grid.y, plan.grid.z, plan.block.x, plan.block.y, plan.block.z}), 1);
    EXPECT_LE(std::max(plan.grid.y, plan.grid.z), most_blocks_across);
    EXPECT_LE(plan.block.x * plan.block.y * plan.block.z, kernel.threads);
  }

  void check_vector(const ops::Predecessor* before) const {
    const ops::VectorPlan plan =
        ops::plan_vector(std::array{ops::GroupShape{method, &format, extent}}, ops::Sharing::blocks, profile, before);
    check_limits(plan);
    EXPECT_EQ(plan.grid.y, extent.slots);
    EXPECT_GE(int64_t{plan.grid.x} * plan.geometry.shares[0].tiles, extent.tiles);
    EXPECT_LE(plan.grid.x, extent.tiles) << "a block has nothing to do";
  }

  void check_stream() const {
    const ops::StreamPlan plan = ops::plan_stream(std::array{ops::GroupShape{method, &format, extent}}, profile);
    ASSERT_NO_FATAL_FAILURE(check_limits(plan));
    const int64_t splits = plan.grid.x;
    EXPECT_GE(splits * plan.geometry.split_k_tiles, extent.k_tiles);
    EXPECT_LT((splits - 1) * plan.geometry.split_k_tiles, extent.k_tiles) << "a block has nothing to do";
    EXPECT_GE(int64_t{plan.grid.y} * plan.geometry.tiles, extent.tiles);
    EXPECT_GT(plan.geometry.staged_k_tiles, 0);
    constexpr int mailbox_bytes = 16 * gpu::kWarpSize;
    const int64_t mail = plan.geometry.paired ? 0 : (splits - 1) * plan.grid.z * extent.tiles * mailbox_bytes;
    EXPECT_LE(mail, Scratch::mailbox_bytes);
  }

  void check_tiles() const {
    const ops::TilePlan plan = ops::plan_tiles(method, format, extent, profile);
    const gpu::TileShape& shape = method.shape;
    const int64_t batches = extent.matrices > 0 ? ops::most_batches(extent, shape.tokens)
                                                : gpu::ceil_div<int64_t>(extent.slots, shape.tokens);
    const int64_t tiles = batches * gpu::ceil_div(extent.tiles, shape.panel_tiles());
    ASSERT_GE(plan.blocks, 1);
    EXPECT_EQ(plan.whole_tiles % plan.blocks, 0);
    EXPECT_LE(plan.whole_tiles, tiles);
    EXPECT_GE(int64_t{plan.blocks} * plan.share, (tiles - plan.whole_tiles) * extent.k_tiles)
        << "k_tiles are left over";
    EXPECT_TRUE(plan.pack_threads >= gpu::kWarpSize && plan.pack_threads <= gpu::kMostPackThreads) << plan.pack_threads;
    EXPECT_EQ(extent.k_tiles % plan.segment_k_tiles, 0);
    EXPECT_TRUE(plan.segment_k_tiles == extent.k_tiles || (plan.whole_tiles == 0 && plan.segment_k_tiles == plan.share))
        << "a block's k_tiles differ in their unit";
    if (!plan.splits) return;
    EXPECT_EQ(extent.matrices, 0) << "an expert's tile is split";
    if (profile.multiprocessors > 0) {
      EXPECT_LE(plan.blocks, profile.multiprocessors * method.blocks_per_sm) << "blocks that wait must all be resident";
    }
    EXPECT_LE(int64_t{plan.blocks} * shape.partial_bytes(), Scratch::mailbox_bytes);
  }
};

/// The first launch of a product that may have to run in parts.
ops::Extent first_part(MatmulProblem problem, const ops::Method& method, const quant::FormatInfo& format) {
  const bool one_tile = method.streams() && problem.experts_used == 0;
  const int of_stream = method.math == ops::Method::Math::f32 ? ops::most_exact_stream_tokens : method.shape.tokens;
  const int most_slots = one_tile ? of_stream : most_blocks_across;
  problem.tokens = std::min<int64_t>(problem.tokens, most_slots / std::max(problem.experts_used, 1));
  return ops::extent_of(problem, format);
}

TEST(MatmulGeometry, CoversTheProductWithinEveryLimitOnEveryUsableRung) {
  MatmulDraws draws(4);
  std::set<Family> families;
  for (int i = 0; i < 3000 && !HasFailure(); ++i) {
    const MatmulDraw draw = draws.next();
    const quant::FormatInfo& format = quant::info_of(draw.problem.weights.format);
    const jit::Ladder ladder = draw.ladder();
    const auto methods = ops::methods_for(draw.bucket(), draw.profile);
    for (std::size_t index = 0; index < methods.size(); ++index) {
      const ops::Method& method = methods[index];
      const jit::Rung& rung = ladder.rungs[index];
      if (!draw.passes(rung) || rung.uses_cublas || method.family == Family::plain || method.family == Family::narrow)
        continue;
      SCOPED_TRACE(rung.name + " for " + draw.text());
      families.insert(method.family);
      Launching launching{method, rung.kernels.front(), format, draw.profile, first_part(draw.problem, method, format)};
      launching.extent.normed = i % 2 == 1;
      if (method.family == Family::vector) {
        const ops::Predecessor before{
            .takes_half = i % 3 == 0, .attends = i % 5 != 0, .full_blocks = std::int64_t{i} % 5 * 8};
        launching.check_vector(nullptr);
        launching.check_vector(&before);
      } else if (method.streams()) {
        launching.check_stream();
      } else {
        launching.check_tiles();
      }
    }
  }
  EXPECT_GE(families.size(), 5) << "the draws must reach every family that has a geometry";
}

}  // namespace
}  // namespace kiln::test
