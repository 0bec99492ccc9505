#include "ops/matmul/strided_plan.hpp"

#include <random>

#include "jit/engine.hpp"
#include "jit/selector.hpp"
#include "ops/layer_fixture.hpp"
#include "ops/tensor.hpp"

namespace kiln::test {
namespace {

using ops::StridedKernel;

Plan plan_on(const char* target, int smpbo, StridedKernel top) {
  Profile profile = parse_targets(target).front();
  if (smpbo != 0) profile.smpbo = smpbo;
  return jit::Engine::of(Runtime().target(profile))->selector().best(ops::strided_ladder(Format::q8_0, top)).plan;
}

TEST(StridedPlan, TakesTheBestRungThatEachGpuHas) {
  EXPECT_EQ(plan_on("sm_120", 0, StridedKernel::large_tiles).name, "large mma tiles");
  EXPECT_EQ(plan_on("sm_75", 0, StridedKernel::small_tiles).name, "small mma tiles (k8)");
  EXPECT_EQ(plan_on("sm_61", 0, StridedKernel::large_tiles).name, "dot products");
  EXPECT_EQ(plan_on("sm_86", 28 << 10, StridedKernel::small_tiles).name, "large mma tiles");
}

TEST(StridedPlan, EndsInARungWithoutSharedMemory) {
  const Plan plan = plan_on("sm_35", 256, StridedKernel::large_tiles);
  EXPECT_EQ(plan.name, "portable dot products");
  EXPECT_EQ(plan.shared_bytes, 0);
  EXPECT_LE(ops::strided_block(StridedKernel::large_tiles, plan.index, {8, 1 << 20, 8, 1}).threads.x, 32);
}

TEST(StridedPlan, ChoosesTilesOnlyWhereTheyFillTheGpu) {
  const Profile hopper{.capability = 90, .multiprocessors = 132};
  EXPECT_EQ(ops::fastest_kernel(hopper, {4096, 4096, 1, 1}), StridedKernel::one_vector);
  EXPECT_EQ(ops::fastest_kernel(hopper, {128, 32768, 8, 8}), StridedKernel::few_vectors);
  EXPECT_EQ(ops::fastest_kernel(hopper, {4096, 4096, 32, 1}), StridedKernel::small_tiles);
  EXPECT_EQ(ops::fastest_kernel(hopper, {4096, 128, 2048, 8}), StridedKernel::large_tiles);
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
