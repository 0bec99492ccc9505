// The loops of a generated element-wise kernel that has a permuted input. All staged inputs have the same strides.
#pragma once

#include "arch/memory.cuh"
#include "map/index_map.cuh"

namespace kiln::gpu::view {

template <class Config>
class ByBoxes {
  using M = Map<Config>;
  using Vector = typename Box<M::kRank>::Vector;
  static constexpr int kWidth = M::kWidth;
  template <int Tensor>
  static constexpr bool kIsStaged = M::template kReach<Tensor> == Reach::staged;

  static KILN_INLINE constexpr int first_staged() {
    int tensor = 1;
    while (Config::kViews[tensor].reach != Reach::staged) tensor++;
    return tensor;
  }
  static constexpr int kModel = first_staged();

 public:
  KILN_INLINE ByBoxes(const M& map, const BoxSide* sides)
      : map_(map),
        extent_(map.extent.box),
        box_(kShape, extent_, sides, map.sizes.at, map.strides.at + kModel * M::kRank, M::template Of<kModel>::kBytes,
             blockIdx.x) {}

  KILN_INLINE void run() const {
    M::for_inputs([&](auto t) {
      if constexpr (kIsStaged<t.kValue>) stage<t.kValue>();
    });
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
    for (u32 item = threadIdx.x; item < extent_.vectors; item += kBatch * kBoxThreads) finish(item);
  }

 private:
  static constexpr BoxShape kShape = Config::kShape.box;
  static constexpr int kBatch = M::kInputs > 4 ? 1 : 2;

  template <int Tensor>
  [[nodiscard]] KILN_INLINE u8* staged() const {
    int earlier = 0;
    for_constants<1, Tensor>([&](auto t) { earlier += kIsStaged<t.kValue>; });
    return dynamic_shared() + earlier * extent_.bytes;
  }

  template <int Tensor>
  [[nodiscard]] KILN_INLINE u32 low_address() const {
    return static_cast<u32>(reinterpret_cast<u64>(map_.data.at[Tensor]));
  }

  template <int Tensor>
  KILN_INLINE void stage() const {
    const u8* input = map_.data.at[Tensor];
    for (u32 item = threadIdx.x; item < extent_.chunks; item += kCopiesInFlight * kBoxThreads) {
      KILN_UNROLL
      for (int i = 0; i < kCopiesInFlight; i++) {
        const auto chunk = box_.chunk(item + i * kBoxThreads, low_address<Tensor>());
        if (chunk.exists) start_copy(staged<Tensor>() + chunk.to, input + chunk.from);
      }
    }
  }

  KILN_INLINE void finish(u32 first_item) const {
    Vector vectors[kBatch];
    float inputs[kBatch][M::kInputs][kWidth];
    KILN_UNROLL
    for (int b = 0; b < kBatch; b++) {
      vectors[b] = box_.vector(first_item + b * kBoxThreads, kWidth);
      M::for_inputs([&](auto t) {
        if constexpr (!kIsStaged<t.kValue>) map_.template load<t.kValue>(inputs[b][t.kValue - 1], vectors[b].number);
      });
    }
    KILN_UNROLL
    for (int b = 0; b < kBatch; b++) {
      if (vectors[b].first <= 0 && vectors[b].end >= kWidth) {
        gather_and_store<true>(inputs[b], vectors[b]);
      } else if (kWidth > 1 && vectors[b].end > 0) {
        gather_and_store<false>(inputs[b], vectors[b]);
      }
    }
  }

  template <bool IsWhole>
  KILN_INLINE void gather_and_store(float (&inputs)[M::kInputs][kWidth], const Vector& vector) const {
    const int first = IsWhole ? 0 : vector.first, end = IsWhole ? kWidth : vector.end;
    M::for_inputs([&](auto t) {
      if constexpr (kIsStaged<t.kValue>) {
        u32 addresses[kWidth];
        box_.find(addresses, vector, IsWhole, low_address<t.kValue>());
        KILN_UNROLL
        for (int i = 0; i < kWidth; i++) {
          const u8* element = staged<t.kValue>() + (i >= first && i < end ? addresses[i] : 0);
          inputs[t.kValue - 1][i] = M::template Of<t.kValue>::load_one(element, 0);
        }
      }
    });
    map_.compute_and_store(inputs, vector.number, first, end);
  }

  const M& map_;
  const BoxExtent& extent_;
  Box<M::kRank> box_;
};

}  // namespace kiln::gpu::view
