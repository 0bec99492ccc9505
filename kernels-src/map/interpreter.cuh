// Everything element-wise: arithmetic, activations, conversion, and moving rows to or from a table.
#pragma once

#include "map/functions.cuh"
#include "tile/chunks.cuh"

namespace kiln::gpu::view {

// A thread's values on their way through the steps.
struct Chain {
  static constexpr int kQuads = ElementwiseArguments::kQuads;
  Quad values[kQuads];
  Quad operands[ElementwiseArguments::kMaxOperands][kQuads];

  template <Op Kind>
  KILN_INLINE void run(const ElementwiseArguments::Step& step) {
    KILN_UNROLL
    for (int q = 0; q < kQuads; q++) {
      KILN_UNROLL
      for (int i = 0; i < 4; i++) values[q].at[i] = apply<Kind>(values[q].at[i], operands[0][q].at[i], step.a, step.b);
      if constexpr (takes_operand(Kind)) operands[0][q] = operands[1][q];
    }
  }

  template <Op First = Op::add>
  KILN_INLINE void interpret(const ElementwiseArguments::Step& step) {
    if (step.op == First) {
      run<First>(step);
    } else if constexpr (First != Op::tanh) {
      interpret<static_cast<Op>(static_cast<int>(First) + 1)>(step);
    }
  }
};

// With Access::any, the steps are read from the arguments. Otherwise they are Steps.
template <Access A, Op... Steps>
__global__ void __launch_bounds__(kLayerThreads, kLayerBlocks) elementwise(const ElementwiseArguments args) {
  using Table = ElementwiseArguments::Table;
  constexpr int kOperands = A == Access::any ? ElementwiseArguments::kMaxOperands : (0 + ... + takes_operand(Steps));
  allow_next_kernel();
  const Place<Chain::kQuads> place(args.chunks);
  Row y = place.of(args.y), x = place.of(args.x), operands[ElementwiseArguments::kMaxOperands] = {};
  KILN_UNROLL
  for (int o = 0; o < kOperands; o++) operands[o] = place.of(args.operands[o]);
  wait_for_previous_kernel();
  if (place.first >= place.length) return;

  // Only the table waits for the number: a row that is to be set is read meanwhile.
  const i64 number = args.table == Table::none ? 0 : look_up(args.lookup, place.row);
  if (args.table == Table::x) move_to(x, args.lookup, number);
  if (args.table == Table::operand) move_to(operands[0], args.lookup, number);

  Chain chain{};
  KILN_UNROLL
  for (int q = 0; q < Chain::kQuads; q++) {
    chain.values[q] = fetch<A>(x, place.column(q));
    KILN_UNROLL
    for (int o = 0; o < kOperands; o++) chain.operands[o][q] = fetch<A>(operands[o], place.column(q));
  }
  KILN_UNROLL
  for (int q = 0; q < Chain::kQuads; q++) {
    chain.values[q] = widen<A>(x, chain.values[q]);
    KILN_UNROLL
    for (int o = 0; o < kOperands; o++) chain.operands[o][q] = widen<A>(operands[o], chain.operands[o][q]);
  }

  int step = 0;
  (chain.run<Steps>(args.steps[step++]), ...);
  if constexpr (A == Access::any) {
#pragma unroll 1
    for (; step < args.step_count; step++) chain.interpret(args.steps[step]);
  }

  if (args.table == Table::y) move_to(y, args.lookup, number);
  KILN_UNROLL
  for (int q = 0; q < Chain::kQuads; q++) store<kAnyType<A>>(y, place.column(q), chain.values[q]);
}

}  // namespace kiln::gpu::view
