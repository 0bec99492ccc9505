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
  // The first inputs are loaded before the barrier, so that a block waits for memory once.
  KILN_INLINE void run_in_tiles() const {
    constexpr u32 kInner = Config::kShape.inner, kPitch = Config::kShape.pitch();
    constexpr int kPasses = kMapTileElements / kMapTileThreads / kWidth, kEarlyInputs = 3;
    __builtin_assume(threadIdx.x < kMapTileThreads);
    const Place corner{extent.inner_tiles.inner(blockIdx.x) * kInner,
                       extent.inner_tiles.outer(blockIdx.x) * Config::kShape.outer()};
    const auto in_tile = [](int pass) {
      const u32 number = (pass * kMapTileThreads + threadIdx.x) * kWidth;
      return Place{number % kInner, number / kInner};
    };

    float inputs[kPasses][kInputs][kWidth];
    const auto load_input = [&](auto t, int pass) {
      load_along_row<t.kValue>(inputs[pass][t.kValue - 1], offset<t.kValue>(corner + in_tile(pass), {kWidth, 1}));
    };
    for_inputs([&](auto t) {
      KILN_UNROLL
      for (int pass = 0; pass < kPasses; pass++) {
        if constexpr (!is_staged(kReach<t.kValue>) && t.kValue <= kEarlyInputs) load_input(t, pass);
      }
    });
    for_inputs([&](auto t) {
      if constexpr (is_staged(kReach<t.kValue>)) stage<t.kValue>(corner);
    });
    __syncthreads();

    KILN_UNROLL
    for (int pass = 0; pass < kPasses; pass++) {
      const Place own = in_tile(pass), place = corner + own;
      for_inputs([&](auto t) {
        if constexpr (is_staged(kReach<t.kValue>)) {
          KILN_UNROLL
          for (int i = 0; i < kWidth; i++)
            inputs[pass][t.kValue - 1][i] = staged<t.kValue>()[own.outer * kPitch + own.inner + i];
        } else if constexpr (t.kValue > kEarlyInputs) {
          load_input(t, pass);
        }
      });
      float results[kWidth];
      compute(results, inputs[pass]);
      if (place.inner < extent.inner && place.outer < extent.outer)
        Of<0>::store(data.at[0], offset<0>(place, {kWidth, 1}), results);
    }
  }

 private:
  struct Place {
    u32 inner, outer;

    KILN_INLINE Place operator+(Place other) const { return {inner + other.inner, outer + other.outer}; }
  };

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
    for_constants<1, Tensor>([&](auto t) { earlier += is_staged(kReach<t.kValue>); });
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

  // Of `count` elements from a place on. Past the end, it is that of the last ones.
  template <int Tensor>
  [[nodiscard]] KILN_INLINE int offset(Place place, Place count) const {
    constexpr int kSplit = Config::kShape.split;
    return offset<Tensor, 0, kSplit>(lesser(place.inner, extent.inner - count.inner)) +
           offset<Tensor, kSplit, kRank>(lesser(place.outer, extent.outer - count.outer));
  }

  template <int Tensor>
  KILN_INLINE void stage(Place corner) const {
    constexpr u32 kOuter = Config::kShape.outer(), kPitch = Config::kShape.pitch();
    constexpr int kRun = kReach<Tensor> == Reach::staged_vector ? kWidth : 1;
    constexpr int kPasses = kMapTileElements / kMapTileThreads / kRun;
    const auto in_tile = [](int pass) {
      const u32 number = (pass * kMapTileThreads + threadIdx.x) * kRun;
      return Place{number / kOuter, number % kOuter};
    };
    float values[kPasses][kRun];
    KILN_UNROLL
    for (int pass = 0; pass < kPasses; pass++)
      Of<Tensor>::load(values[pass], data.at[Tensor], offset<Tensor>(corner + in_tile(pass), {1, kRun}));
    KILN_UNROLL
    for (int pass = 0; pass < kPasses; pass++) {
      KILN_UNROLL
      for (int i = 0; i < kRun; i++)
        staged<Tensor>()[(in_tile(pass).outer + i) * kPitch + in_tile(pass).inner] = values[pass][i];
    }
  }

  template <int Tensor>
  KILN_INLINE void load_along_row(float (&values)[kWidth], int first) const {
    if constexpr (kReach<Tensor> <= Reach::vector) {
      Of<Tensor>::load(values, data.at[Tensor], first);
    } else {
      const int step = kReach<Tensor> == Reach::broadcast ? 0 : strides.at[Tensor * kRank];
      KILN_UNROLL
      for (int i = 0; i < kWidth; i++) values[i] = Of<Tensor>::load_one(data.at[Tensor], first + i * step);
    }
  }

  template <int Tensor>
  KILN_INLINE void load(float (&values)[kWidth], u32 number) const {
    if constexpr (kReach<Tensor> == Reach::two_rows) {
      const int step = strides.at[Tensor * kRank], in_first_row = sizes.at[0].size - sizes.at[0].inner(number);
      const int first = offset<Tensor>(number), second = offset<Tensor>(number + kWidth - 1) - (kWidth - 1) * step;
      KILN_UNROLL
      for (int i = 0; i < kWidth; i++)
        values[i] = Of<Tensor>::load_one(data.at[Tensor], (i < in_first_row ? first : second) + i * step);
    } else if constexpr (kReach<Tensor> == Reach::scattered) {
      KILN_UNROLL
      for (int i = 0; i < kWidth; i++) values[i] = Of<Tensor>::load_one(data.at[Tensor], offset<Tensor>(number + i));
    } else {
      load_along_row<Tensor>(values, offset<Tensor>(number));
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
