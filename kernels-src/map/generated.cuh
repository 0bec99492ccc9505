// The loops of a generated element-wise kernel. The emitter prints a Config with
//   Steps    the Chain;
//   kShape   the MapShape;
//   kViews   a MapView each for y, x and the chain's operands.
#pragma once

#include "kiln/pdl.cuh"
#include "map/by_boxes.cuh"

namespace kiln::gpu::view {

// A thread past the end loads the last elements again, so that no load waits behind a branch.
template <class Config>
KILN_INLINE void run_in_order(const Map<Config>& map) {
  constexpr int kWidth = Map<Config>::kWidth, kInputs = Map<Config>::kInputs, kRepeats = Config::kShape.repeats;
  const u32 first = (blockIdx.x * kRepeats * kMapThreads + threadIdx.x) * kWidth;
  const auto number = [&](int repeat) { return first + repeat * kMapThreads * kWidth; };
  float inputs[kRepeats][kInputs][kWidth];
  KILN_UNROLL
  for (int r = 0; r < kRepeats; r++) {
    map.for_inputs([&](auto t) {
      map.template load<t.kValue>(inputs[r][t.kValue - 1], lesser(number(r), map.extent.elements - kWidth));
    });
  }
  KILN_UNROLL
  for (int r = 0; r < kRepeats; r++)
    map.compute_and_store(inputs[r], number(r), 0, number(r) < map.extent.elements ? kWidth : 0);
}

// Left to guess how many blocks should fit a multiprocessor (0), the assembler spills the boxes of many tensors.
template <class Config, int Rank = Config::kShape.rank, int Tensors = 2 + Config::Steps::kOperands>
__global__ void __launch_bounds__(Config::kShape.box.run_rank > 0 ? kBoxThreads : kMapThreads,
                                  Config::kShape.box.run_rank > 0 && Tensors > 3 ? 1 : 0)
    map(const MapExtent extent, const Array<Radix, Rank> sizes, const Array<u8*, Tensors> data,
        const Array<int, Tensors * Rank> strides, const Array<Numbers, Config::Steps::kSteps> numbers,
        const Array<BoxSide, Rank> sides) {
  const Map<Config> body{extent, sizes, data, strides, numbers};
  allow_next_kernel();
  wait_for_previous_kernel();
  if constexpr (Config::kShape.box.run_rank > 0) {
    ByBoxes<Config>(body, sides.at).run();
  } else {
    run_in_order(body);
  }
}

}  // namespace kiln::gpu::view
