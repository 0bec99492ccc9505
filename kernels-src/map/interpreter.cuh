// The general element-wise kernels. They read a short chain from their arguments, and also convert types and move rows
// to or from a table.
#pragma once

#include "map/functions.cuh"
#include "tile/arguments.cuh"

namespace kiln::gpu::view {

struct InterpreterArguments {
  static constexpr int kVec4s = 2;  // of a thread
  static constexpr int kMaxSteps = 4, kMaxOperands = 2;

  // Which tensor is a table, whose row the lookup chooses.
  enum class Table { none, y, x, operand };

  Chunks chunks;
  Table table;
  int step_count;
  Function functions[kMaxSteps];
  Numbers numbers[kMaxSteps];
  Operand y, x, operands[kMaxOperands];
  Lookup lookup;
};

constexpr GeneralKernel kInterpretAny{"element-wise steps on any view", "interpret<Access::any, true>"};
constexpr GeneralKernel kInterpretF32{"element-wise steps", "interpret<Access::f32, true>"};
constexpr GeneralKernel kCopyRows{"copy of rows", "interpret<Access::wide, false>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "map/chain.cuh"
#include "tile/chunks.cuh"

namespace kiln::gpu::view {

// A thread's values on their way through the steps.
struct Interpreter {
  static constexpr int kVec4s = InterpreterArguments::kVec4s;
  Vec4 values[kVec4s];
  Vec4 operands[InterpreterArguments::kMaxOperands][kVec4s];

  template <int Candidate = 0>
  KILN_INLINE void run(Function function, Numbers numbers) {
    constexpr auto kFunction = static_cast<Function>(Candidate);
    if constexpr (kFunction != Function::count) {
      if (function != kFunction) return run<Candidate + 1>(function, numbers);
      KILN_UNROLL
      for (int q = 0; q < kVec4s; q++) {
        KILN_UNROLL
        for (int i = 0; i < 4; i++) values[q].at[i] = apply<kFunction>(values[q].at[i], operands[0][q].at[i], numbers);
        if constexpr (takes_operand(kFunction)) operands[0][q] = operands[1][q];
      }
    }
  }
};

template <Access A, bool HasSteps>
KILN_INLINE void interpret_chunk(const InterpreterArguments& args) {
  using Table = InterpreterArguments::Table;
  constexpr int kOperands = HasSteps ? InterpreterArguments::kMaxOperands : 0;
  allow_next_kernel();
  const Place<Interpreter::kVec4s> place(args.chunks);
  Row y = place.of(args.y), x = place.of(args.x), operands[InterpreterArguments::kMaxOperands] = {};
  KILN_UNROLL
  for (int o = 0; o < kOperands; o++) operands[o] = place.of(args.operands[o]);
  wait_for_previous_kernel();
  if (place.first >= place.length) return;

  // Only the table waits for the number: a row that is to be set is read meanwhile.
  const i64 number = args.table == Table::none ? 0 : look_up(args.lookup, place.row);
  if (args.table == Table::x) move_to(x, args.lookup, number);
  if (args.table == Table::operand) move_to(operands[0], args.lookup, number);

  Interpreter chain{};
  KILN_UNROLL
  for (int q = 0; q < Interpreter::kVec4s; q++) {
    chain.values[q] = fetch<A>(x, place.column(q));
    KILN_UNROLL
    for (int o = 0; o < kOperands; o++) chain.operands[o][q] = fetch<A>(operands[o], place.column(q));
  }
  KILN_UNROLL
  for (int q = 0; q < Interpreter::kVec4s; q++) {
    chain.values[q] = widen<A>(x, chain.values[q]);
    KILN_UNROLL
    for (int o = 0; o < kOperands; o++) chain.operands[o][q] = widen<A>(operands[o], chain.operands[o][q]);
  }

#pragma unroll 1
  for (int step = 0; HasSteps && step < args.step_count; step++) chain.run(args.functions[step], args.numbers[step]);

  if (args.table == Table::y) move_to(y, args.lookup, number);
  KILN_UNROLL
  for (int q = 0; q < Interpreter::kVec4s; q++) store<kAnyType<A>>(y, place.column(q), chain.values[q]);
}

template <Access A, bool HasSteps>
__global__ void __launch_bounds__(kRowThreads, kRowBlocks) interpret(const InterpreterArguments args) {
  interpret_chunk<A, HasSteps>(args);
}

}  // namespace kiln::gpu::view
#endif
