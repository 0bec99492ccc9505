// The loops of a generated element-wise kernel. The emitter prints a Config with
//   Steps    the Chain;
//   kShape   the MapShape;
//   kViews   a MapView each for y, x and the chain's operands.
#pragma once

#include "arch/memory.cuh"
#include "kiln/pdl.cuh"
#include "map/arguments.cuh"
#include "map/chain.cuh"
#include "tile/element.cuh"

namespace kiln::gpu::view {

template <int Value>
struct Constant {
  static constexpr int kValue = Value;
};

template <int First, int End, class Visit>
KILN_INLINE void for_constants(const Visit& visit) {
  if constexpr (First < End) {
    visit(Constant<First>{});
    for_constants<First + 1, End>(visit);
  }
}

template <class Config>
struct Map {
  using Steps = typename Config::Steps;
  static constexpr int kRank = Config::kShape.rank, kWidth = Config::kShape.width;
  static constexpr int kInputs = 1 + Steps::kOperands, kRepeats = Config::kShape.repeats(kInputs);

  const MapExtent& extent;
  const Array<Radix, kRank>& sizes;
  const Array<u8*, 1 + kInputs>& data;
  const Array<int, (1 + kInputs) * kRank>& strides;  // [tensor][dimension], in elements
  const Array<Numbers, Steps::kSteps>& numbers;

  // A thread past the end loads the last elements again, so that no load waits behind a branch.
  KILN_INLINE void run_in_order() const {
    const u32 first = (blockIdx.x * kRepeats * kMapThreads + threadIdx.x) * kWidth;
    const auto number = [&](int repeat) { return first + repeat * kMapThreads * kWidth; };
    float inputs[kRepeats][kInputs][kWidth];
    KILN_UNROLL
    for (int r = 0; r < kRepeats; r++) {
      for_inputs([&](auto t) { load<t.kValue>(inputs[r][t.kValue - 1], lesser(number(r), extent.elements - kWidth)); });
    }
    KILN_UNROLL
    for (int r = 0; r < kRepeats; r++) {
      float results[kWidth];
      compute(results, inputs[r]);
      if (number(r) < extent.elements) Of<0>::store(data.at[0], offset<0>(number(r)), results);
    }
  }

  // Transposed inputs are read with a warp along the tile's outer side, and all else with a warp along its inner side.
  KILN_INLINE void run_in_tiles() const {
    constexpr MapShape kShape = Config::kShape;
    constexpr u32 kInner = kShape.inner, kOuter = kShape.outer(), kPitch = kShape.pitch();
    constexpr int kSplit = kShape.split, kSteps = kMapTileElements / kMapTileThreads;
    const u32 first_inner = extent.inner_tiles.inner(blockIdx.x) * kInner;
    const u32 first_outer = extent.inner_tiles.outer(blockIdx.x) * kOuter;
    const auto at = [&](auto t, u32 inner, u32 outer) {
      return offset<t.kValue, 0, kSplit>(lesser(first_inner + inner, extent.inner - 1)) +
             offset<t.kValue, kSplit, kRank>(lesser(first_outer + outer, extent.outer - 1));
    };
    __builtin_assume(threadIdx.x < kMapTileThreads);

    for_inputs([&](auto t) {
      if constexpr (kReach<t.kValue> == Reach::staged) {
        float values[kSteps];
        KILN_UNROLL
        for (int i = 0; i < kSteps; i++) {
          const u32 place = i * kMapTileThreads + threadIdx.x;
          values[i] = Of<t.kValue>::load_one(data.at[t.kValue], at(t, place / kOuter, place % kOuter));
        }
        KILN_UNROLL
        for (int i = 0; i < kSteps; i++) {
          const u32 place = i * kMapTileThreads + threadIdx.x;
          staged<t.kValue>()[place % kOuter * kPitch + place / kOuter] = values[i];
        }
      }
    });
    __syncthreads();

    KILN_UNROLL
    for (int first = 0; first < kSteps; first += kRepeats) {
      const auto place = [&](int repeat) { return (first + repeat) * kMapTileThreads + threadIdx.x; };
      float inputs[kRepeats][kInputs][1];
      KILN_UNROLL
      for (int r = 0; r < kRepeats; r++) {
        const u32 inner = place(r) % kInner, outer = place(r) / kInner;
        for_inputs([&](auto t) {
          inputs[r][t.kValue - 1][0] = kReach<t.kValue> == Reach::staged
                                           ? staged<t.kValue>()[outer * kPitch + inner]
                                           : Of<t.kValue>::load_one(data.at[t.kValue], at(t, inner, outer));
        });
      }
      KILN_UNROLL
      for (int r = 0; r < kRepeats; r++) {
        const u32 inner = place(r) % kInner, outer = place(r) / kInner;
        float result[1];
        compute(result, inputs[r]);
        if (first_inner + inner < extent.inner && first_outer + outer < extent.outer)
          Of<0>::store(data.at[0], at(Constant<0>{}, inner, outer), result);
      }
    }
  }

 private:
  template <int Tensor>
  static constexpr Reach kReach = Config::kViews[Tensor].reach;
  template <int Tensor>
  using Of = Elements<Config::kViews[Tensor].element>;

  template <class Visit>
  static KILN_INLINE void for_inputs(const Visit& visit) {
    for_constants<1, 1 + kInputs>(visit);
  }

  template <int Tensor>
  static KILN_INLINE float* staged() {
    constexpr int kFloats = Config::kShape.staged_floats();
    int earlier = 0;
    for_constants<1, Tensor>([&](auto t) { earlier += kReach<t.kValue> == Reach::staged; });
    return reinterpret_cast<float*>(dynamic_shared()) + earlier * kFloats;
  }

  // The index map: where a tensor has the number-th element of the dimensions from First to End. The compiler finds the
  // coordinates once for all tensors.
  template <int Tensor, int First = 0, int End = kRank>
  [[nodiscard]] KILN_INLINE int offset(u32 number) const {
    if constexpr (kReach<Tensor> == Reach::flat) return number;
    constexpr u32 kDimensions = Config::kViews[Tensor].dimensions;
    int sum = 0;
    KILN_UNROLL
    for (int d = First; d < End; d++) {
      const u32 coordinate = d + 1 < End ? sizes.at[d].inner(number) : number;
      if (kDimensions >> d & 1) sum += coordinate * strides.at[Tensor * kRank + d];
      number = sizes.at[d].outer(number);
    }
    return sum;
  }

  template <int Tensor>
  KILN_INLINE void load(float (&values)[kWidth], u32 number) const {
    constexpr Reach kHow = kReach<Tensor>;
    const int first = offset<Tensor>(number);
    if constexpr (kHow == Reach::flat || kHow == Reach::vector) {
      Of<Tensor>::load(values, data.at[Tensor], first);
    } else {
      KILN_UNROLL
      for (int i = 0; i < kWidth; i++) {
        const int step = kHow == Reach::broadcast ? 0 : strides.at[Tensor * kRank];
        values[i] = Of<Tensor>::load_one(data.at[Tensor],
                                         kHow == Reach::scattered ? offset<Tensor>(number + i) : first + i * step);
      }
    }
  }

  template <int Width>
  KILN_INLINE void compute(float (&results)[Width], const float (&inputs)[kInputs][Width]) const {
    KILN_UNROLL
    for (int i = 0; i < Width; i++)
      results[i] = Steps::run(inputs[0][i], numbers.at, [&](int operand) { return inputs[1 + operand][i]; });
  }
};

template <class Config, int Rank = Config::kShape.rank, int Tensors = 2 + Config::Steps::kOperands>
__global__ void __launch_bounds__(Config::kShape.split > 0 ? kMapTileThreads : kMapThreads)
    map(const MapExtent extent, const Array<Radix, Rank> sizes, const Array<u8*, Tensors> data,
        const Array<int, Tensors * Rank> strides, const Array<Numbers, Config::Steps::kSteps> numbers) {
  const Map<Config> body{extent, sizes, data, strides, numbers};
  allow_next_kernel();
  wait_for_previous_kernel();
  if constexpr (Config::kShape.split > 0) {
    body.run_in_tiles();
  } else {
    body.run_in_order();
  }
}

}  // namespace kiln::gpu::view
