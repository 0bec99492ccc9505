// Operations on a GPU that has no memory to spare.
#include "jit/fixture.hpp"
#include "kiln/matmul.hpp"
#include "ops/conv/convolution.hpp"
#include "ops/matmul/product.hpp"
#include "ops/planner.hpp"

namespace kiln::test {
namespace {

class FullGpu : public FakeMachine {
 protected:
  static constexpr std::int64_t columns = 4096, tokens = 2048;
  static constexpr std::size_t plenty = 1 << 30;

  /// The fake driver reads no operand.
  template <class T = float>
  static T* somewhere(std::uintptr_t number) {
    return reinterpret_cast<T*>(number << 40U);
  }
};

TEST_F(FullGpu, AProductRunsInSmallerPartsAndSaysSo) {
  fake::Machine& machine = plug_in({{"NVIDIA H100", 90, 227, plenty}});
  const Runtime runtime = start();
  const WeightsShape shape{Format::q4_0, 256, columns};
  const Weights weights(runtime.device(0), shape,
                        std::vector<std::byte>(row_bytes(shape.format, columns) * shape.rows));
  (void)ops::Planner(*jit::Engine::of(runtime.device(0)), nullptr).scratch().mailboxes();
  const auto launches_with = [&](std::size_t free_bytes) {
    machine.gpus[0].memory = free_bytes;
    machine.launches.clear();
    matmul(weights, {.y = somewhere(1), .x = somewhere(2), .tokens = tokens});
    return machine.launches.size();
  };
  error_of(ErrorCode::out_of_memory, [&] { launches_with(0); });
  EXPECT_GE(launches_with(5 << 20), 8) << "x takes 16 MiB";
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("smaller parts")));
  EXPECT_EQ(launches_with(plenty), 2);
}

TEST_F(FullGpu, AConvolutionDoesWithoutScratchMemoryAndSaysSo) {
  fake::Machine& machine = plug_in({{"NVIDIA H100", 90, 227, plenty}});
  const Runtime runtime = start();
  const ops::Convolution convolution{.y = dense(somewhere(1), Format::f32, {254, 254, 64}),
                                     .x = dense(somewhere(2), Format::f32, {256, 256, 64}),
                                     .weights = dense(somewhere(3), Format::f16, {3, 3, 64, 64}),
                                     .inputs = 64};
  (void)ops::Planner(*jit::Engine::of(runtime.device(0)), nullptr).scratch().flags();
  const auto launches_with = [&](std::size_t free_bytes) {
    machine.gpus[0].memory = free_bytes;
    machine.launches.clear();
    ops::run(runtime.device(0), convolution, nullptr);
    return machine.launches.size();
  };
  EXPECT_EQ(launches_with(0), 1);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("without tensor cores")));
  EXPECT_EQ(launches_with(plenty), 2);
}

TEST_F(FullGpu, ExpertsFromTheHostNeedOnlyWhatWasReservedAndNoWait) {
  fake::Machine& machine = plug_in({{"NVIDIA GeForce RTX 3090", 86, 99, plenty}});
  const Runtime runtime = start();
  ops::Planner planner(*jit::Engine::of(runtime.device(0)), nullptr);
  planner.scratch().reserve();
  // A layer's experts for a prompt, and llama.cpp's cache of all layers' for one token.
  for (const auto& [count, matrices] : {std::pair<std::int64_t, std::int64_t>{tokens, 128}, {1, 9000}}) {
    ops::Product product;
    product.parts.resize(1);
    product.parts[0].y = dense(somewhere(1), Format::f32, {768, 8, count});
    product.parts[0].weights.tensor = dense(somewhere(2), Format::q4_k, {columns, 768, matrices});
    product.x = dense(somewhere(3), Format::f32, {columns, 1, count});
    product.experts = dense(somewhere(4), Integer::i32, {8, count});
    product.persistent = false;
    product.check();
    machine.gpus[0].memory = plenty;
    ops::DryRun dry_run;
    ops::Planner dry(planner.engine(), dry_run);
    product.plan(dry);
    for (const auto& wanted : dry_run.wanted) wanted.load();
    warnings.clear();
    machine.gpus[0].memory = 0;
    product.plan(planner);
    EXPECT_THAT(warnings, IsEmpty());
  }
  EXPECT_FALSE(planner.has_waited());
}

}  // namespace
}  // namespace kiln::test
