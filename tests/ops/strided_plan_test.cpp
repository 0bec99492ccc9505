#include <random>

#include "jit/engine.hpp"
#include "jit/selector.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/matmul/view_product.hpp"
#include "ops/planner.hpp"
#include "ops/row_space.hpp"
#include "ops/tensors.hpp"

namespace kiln::test {
namespace {

using Size = ops::Bucket::Size;

Plan plan_on(const char* target, int smpbo, Size size) {
  Profile profile = parse_targets(target).front();
  if (smpbo != 0) profile.smpbo = smpbo;
  return jit::Engine::of(Runtime().target(profile))
      ->selector()
      .best(ops::ladder_for({.format = Format::q8_0, .size = size, .strided = true}, profile, {}))
      .plan;
}

TEST(StridedPlan, TakesTheBestRungThatEachGpuHas) {
  EXPECT_EQ(plan_on("sm_120", 0, Size::tile128).name, "large mma tiles");
  EXPECT_EQ(plan_on("sm_75", 0, Size::tile32).name, "small mma tiles (k8)");
  EXPECT_EQ(plan_on("sm_61", 0, Size::tile128).name, "dot products");
  EXPECT_EQ(plan_on("sm_86", 28 << 10, Size::tile32).name, "large mma tiles");
}

TEST(StridedPlan, EndsInARungWithoutSharedMemory) {
  const Plan plan = plan_on("sm_35", 256, Size::tile128);
  EXPECT_EQ(plan.name, "portable dot products");
  EXPECT_EQ(plan.shared_bytes, 0);

  Profile profile = parse_targets("sm_35").front();
  profile.smpbo = 256;
  const Device device = Runtime().target(profile);
  ops::DryRun dry_run;
  ops::Planner planner(*jit::Engine::of(device), dry_run);
  ops::ViewProduct{imagined(Format::f32, {8, 8}), imagined(Format::f16, {1 << 20, 8}),
                   imagined(Format::f32, {1 << 20, 8})}
      .plan(planner);
  EXPECT_LE(dry_run.launches.at(0).config.block.x, 32);
}

TEST(StridedPlan, ChoosesTilesOnlyWhereTheyFillTheGpu) {
  const Profile hopper{.capability = 90, .multiprocessors = 132};
  EXPECT_EQ(ops::bucket_of(Format::f16, {4096, 4096, 1, 1}, hopper).size, Size::one);
  EXPECT_EQ(ops::bucket_of(Format::f16, {128, 32768, 8, 8}, hopper).size, Size::few);
  EXPECT_EQ(ops::bucket_of(Format::f16, {4096, 4096, 32, 1}, hopper).size, Size::tile32);
  EXPECT_EQ(ops::bucket_of(Format::f16, {4096, 128, 2048, 8}, hopper).size, Size::tile128);
}

TEST(StridedOperand, FindsEveryRowOfAnyStridesAndRepetition) {
  std::mt19937_64 random(1);
  const auto below = [&](std::int64_t limit) { return static_cast<std::int64_t>(random() % limit); };
  for (int trial = 0; trial < 2000; ++trial) {
    std::array<ops::Axis, 4> axes{};
    std::int64_t rows = 1;
    std::int64_t dense_stride = 4;
    for (ops::Axis& axis : axes) {
      axis = {rows, 1 + below(trial % 2 == 0 ? 3 : 60), below(2) == 0 ? dense_stride : below(1LL << 40) - (1LL << 39)};
      rows *= axis.size * (1 + below(3));
      dense_stride *= axis.size;
    }
    const auto operand = ops::operand_of(imagined(Format::f32, {1}), {axes[0], axes[1], axes[2], axes[3]}, rows);
    for (const std::int64_t row : {std::int64_t{0}, below(rows), below(rows), rows - 1}) {
      std::int64_t offset = 0;
      for (const ops::Axis& axis : axes) offset += row / axis.inner % axis.size * axis.stride;
      ASSERT_EQ(operand.offset(row), offset) << "trial " << trial;
    }
  }
}

TEST(StridedOperand, NeedsNoDivisionWithoutGaps) {
  const auto operand = ops::operand_of(imagined(Format::f32, {8}), {{1, 3, 32}, {3, 5, 96}, {15, 2, 480}}, 30);
  EXPECT_EQ(operand.term_count, 0);
  EXPECT_EQ(operand.stride, 32);
  EXPECT_TRUE(operand.wide);
}

}  // namespace
}  // namespace kiln::test
