// Strided products on tensor cores, for many vectors. The next step's loads fly while this step multiplies.
#pragma once

#include "arch/matrix_load.cuh"
#include "arch/mma.cuh"
#include "kiln/pdl.cuh"
#include "matmul/strided_stager.cuh"
#include "quant/floats.cuh"
#include "tile/sum_tile.cuh"
#include "tile/vec4.cuh"

namespace kiln::gpu::view {

// Within 16 lines of `a`, the order that leaves each lane with four neighbouring rows to store at once.
KILN_INLINE int row_of_line(int line) { return (line & ~14) | (line & 6) << 1 | (line & 8) >> 2; }

// One warp's part of a tile. The vectors are the mma's operand A.
template <class T>
class WarpSums {
  static constexpr int kAcross = T::kSide / T::kWarpRows;
  static constexpr int kVectorSteps = T::kWarpVectors / 16, kRowSteps = T::kWarpRows / 8;
  static constexpr int kWarps = kAcross * (T::kSide / T::kWarpVectors);

 public:
  static KILN_INLINE bool working() { return kWarps * kWarpSize == kProductThreads || warp() < kWarps; }

  KILN_INLINE void multiply(const typename T::Shared& shared) {
    KILN_UNROLL
    for (int k = 0; k < T::kDepth; k += 16) {
      u32 x[kVectorSteps][4];
      KILN_UNROLL
      for (int m = 0; m < kVectorSteps; m++) {
        load_matrices(x[m],
                      shared_address(&shared.x.lines[first_vector() + 16 * m + lane() % 16][k + lane() / 16 * 8]));
      }
      KILN_UNROLL
      for (int n = 0; n < kRowSteps; n += 2) {
        u32 a[4];
        const int line = first_line() + 8 * n + lane() / 16 * 8 + lane() % 8;
        load_matrices(a, shared_address(&shared.a.lines[line][k + (lane() & 8)]));
        KILN_UNROLL
        for (int m = 0; m < kVectorSteps; m++) {
          mma_f16(sums_[m][n], x[m], a[0], a[1]);
          mma_f16(sums_[m][n + 1], x[m], a[2], a[3]);
        }
      }
    }
  }

  template <bool RowsToo>
  KILN_INLINE void rescale(const typename T::Shared& shared) {
    sums_.each([&](float& sum, auto at) {
      const float of_row = RowsToo ? shared.a.factors[first_line() + 8 * at.column + lane() % 4 * 2 + at.odd] : 1;
      sum *= shared.x.factors[first_vector() + 16 * at.row + 8 * at.half + lane() / 4] * of_row;
    });
  }

  // result(vector) is the row of y for a vector of the tile.
  template <class Result>
  KILN_INLINE void write(int first_row, Result result) const {
    KILN_UNROLL
    for (int v = 0; v < 2 * kVectorSteps; v++) {
      const Row y = result(first_vector() + 8 * v + lane() / 4);
      KILN_UNROLL
      for (int n = 0; n < kRowSteps; n += 2) {
        const float* left = sums_[v / 2][n] + v % 2 * 2;
        const float* right = sums_[v / 2][n + 1] + v % 2 * 2;
        store<Access::any>(y, first_row + first_line() + 8 * n + lane() % 4 * 4,
                           {{left[0], left[1], right[0], right[1]}});
      }
    }
  }

 private:
  static KILN_INLINE int lane() { return threadIdx.x % kWarpSize; }
  static KILN_INLINE int warp() { return threadIdx.x / kWarpSize; }
  static KILN_INLINE int first_line() { return warp() % kAcross * T::kWarpRows; }
  static KILN_INLINE int first_vector() { return warp() / kAcross * T::kWarpVectors; }

  SumTile<kVectorSteps, kRowSteps> sums_ = {};
};

template <class F, class T>
KILN_INLINE void run_strided_tiles(const ProductArguments& args) {
  allow_next_kernel();
  auto& shared = *reinterpret_cast<typename T::Shared*>(dynamic_shared());
  const u32 row_block = args.vector_blocks.outer(blockIdx.x), matrix = args.row_blocks.outer(row_block);
  const int first_row = args.row_blocks.inner(row_block) * T::kSide;
  const int first_vector = args.vector_blocks.inner(blockIdx.x) * T::kSide;
  const auto number = [&](int vector) {
    return matrix * args.vectors + lesser(first_vector + vector, args.vectors - 1);
  };

  // Rows and vectors past the end repeat the last, and are not stored.
  const u8* rows = args.a.data + args.a.offset(matrix);
  Stager<F, T> a(
      [&](int line) { return rows + lesser(first_row + row_of_line(line), args.rows - 1) * args.row_stride; });
  Stager<F32, T> x([&](int line) { return args.x.data + args.x.offset(number(line)); });
  WarpSums<T> sums;
  wait_for_previous_kernel();

  // The first round only fetches.
#pragma unroll 1
  for (int column = -T::kDepth; column < args.columns; column += T::kDepth) {
    bool changed = false;
    if (column >= 0) changed = __syncthreads_or(a.store(shared.a, column) | x.store(shared.x, column));
    a.fetch(args.a, column + T::kDepth, args.columns);
    x.fetch(args.x, column + T::kDepth, args.columns);
    if (column >= 0 && sums.working()) {
      if (changed && column > 0) sums.template rescale<Stager<F, T>::kScaled>(shared);
      sums.multiply(shared);
    }
    __syncthreads();
  }

  a.finish(shared.a);
  x.finish(shared.x);
  __syncthreads();
  if (!sums.working()) return;
  sums.template rescale<Stager<F, T>::kScaled>(shared);
  sums.write(first_row, [&](int vector) {
    Row y = args.y.row(number(vector), first_vector + vector < args.vectors ? args.rows : 0);
    y.element = Element::f32;
    return y;
  });
}

template <class F, class T>
__global__ void __launch_bounds__(kProductThreads) strided_tiles(const ProductArguments args) {
  run_strided_tiles<F, T>(args);
}

}  // namespace kiln::gpu::view
