// How a generated element-wise kernel finds, loads and stores the elements that have a given number.
#pragma once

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
  static constexpr int kInputs = 1 + Steps::kOperands;

  const MapExtent& extent;
  const Array<Radix, kRank>& sizes;
  const Array<u8*, 1 + kInputs>& data;
  const Array<int, (1 + kInputs) * kRank>& strides;  // [tensor][dimension], in elements
  const Array<Numbers, Steps::kSteps>& numbers;

  template <int Tensor>
  static constexpr Reach kReach = Config::kViews[Tensor].reach;
  template <int Tensor>
  using Of = Elements<Config::kViews[Tensor].element>;

  template <class Visit>
  static KILN_INLINE void for_inputs(const Visit& visit) {
    for_constants<1, 1 + kInputs>(visit);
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
    const int first = offset<Tensor>(number), step = kHow == Reach::broadcast ? 0 : strides.at[Tensor * kRank];
    if constexpr (kHow <= Reach::vector) {
      Of<Tensor>::load(values, data.at[Tensor], first);
    } else {
      const int in_first_row = sizes.at[0].size - sizes.at[0].inner(number);
      const int in_second_row = offset<Tensor>(number + kWidth - 1) - (kWidth - 1) * step;
      KILN_UNROLL
      for (int i = 0; i < kWidth; i++) {
        const int start = kHow == Reach::two_rows && i >= in_first_row ? in_second_row : first;
        values[i] = Of<Tensor>::load_one(data.at[Tensor],
                                         kHow == Reach::scattered ? offset<Tensor>(number + i) : start + i * step);
      }
    }
  }

  // Only the elements from `first` to `end` are stored.
  KILN_INLINE void compute_and_store(const float (&inputs)[kInputs][kWidth], u32 number, int first, int end) const {
    float results[kWidth];
    KILN_UNROLL
    for (int i = 0; i < kWidth; i++)
      results[i] = Steps::run(inputs[0][i], numbers.at, [&](int operand) { return inputs[1 + operand][i]; });
    const int at = offset<0>(number);
    if (first <= 0 && end >= kWidth) {
      Of<0>::store(data.at[0], at, results);
    } else if (kWidth > 1 && end > 0) {
      KILN_UNROLL
      for (int i = 0; i < kWidth; i++) {
        const float one[1] = {results[i]};
        if (i >= first && i < end) Of<0>::store(data.at[0], at + i, one);
      }
    }
  }
};

}  // namespace kiln::gpu::view
