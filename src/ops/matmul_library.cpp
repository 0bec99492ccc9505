// The cuBLAS rung: decode a bounded slice of the rows, multiply, finish; then the next slice.
#include <algorithm>

#include "ops/matmul_launch.hpp"
#include "ops/scratch.hpp"

namespace kiln::ops {

void MatmulKernels::launch_library(const gpu::Product& product, Stream stream) const {
  using gpu::ceil_div;
  constexpr std::int64_t most_slice_bytes = 64 << 20;  // of the weights, and again of the sums
  constexpr int row_step = 16;
  const int warps = method_.shape.warps;
  const int halves = product.gated ? 2 : 1;
  const std::int64_t row_bytes = std::int64_t{product.spans} * method_.token_bytes(format_);
  const std::int64_t sum_bytes = std::int64_t{product.slots} * static_cast<int>(sizeof(float));
  const auto most_rows = static_cast<int>(std::max<std::int64_t>(
                             most_slice_bytes / std::max(row_bytes, halves * sum_bytes) / row_step, 1)) *
                         row_step;
  const int slice_rows = gpu::round_up(ceil_div(product.rows, ceil_div(product.rows, most_rows)), row_step);

  ScratchLayout layout;
  const std::size_t image = layout.add(product.slots * row_bytes);
  const std::size_t units = layout.add(product.slots * sizeof(float));
  const std::size_t weights = layout.add(slice_rows * row_bytes);
  const std::size_t sums = layout.add(slice_rows * sum_bytes);
  const std::size_t gate_sums = product.gated ? layout.add(slice_rows * sum_bytes) : sums;
  Scratch scratch(engine_, stream);
  std::byte* base = scratch.bytes(layout.bytes());

  gpu::Packed packed{};
  packed.image = reinterpret_cast<gpu::u8*>(base + image);
  packed.units = reinterpret_cast<float*>(base + units);
  packed.segment_spans = product.spans;
  pack(product, packed, pack_threads(format_, product.spans), stream);
  const Dim3 block(gpu::kWarpSize, warps);
  for (int first = 0; first < product.rows; first += slice_rows) {
    const gpu::Slice slice{.weights = base + weights,
                           .sums = {reinterpret_cast<float*>(base + sums), reinterpret_cast<float*>(base + gate_sums)},
                           .sums_stride = slice_rows,
                           .first_row = first,
                           .rows = std::min(slice_rows, product.rows - first)};
    for (int which = 0; which < halves; ++which) {
      kernels_[0].launch({.grid = Dim3(ceil_div(slice.rows, gpu::kStripRows * warps), product.spans),
                          .block = block,
                          .stream = stream},
                         product, slice, which);
      engine_.blas().gemm({.y = slice.sums[which],
                           .w = slice.weights,
                           .x = packed.image,
                           .rows = slice.rows,
                           .columns = std::int64_t{product.spans} * format_.strip.span(),
                           .tokens = product.slots,
                           .y_stride = slice_rows,
                           .input = method_.in_halves() ? cuda::Gemm::Type::f16 : cuda::Gemm::Type::f32,
                           .stream = stream});
    }
    const Dim3 grid(ceil_div(slice.rows * halves, 16 * warps), ceil_div(product.slots, gpu::Slice::kWarpSlots));
    kernels_[2].launch({.grid = grid, .block = block, .stream = stream}, product, packed, slice);
  }
}

}  // namespace kiln::ops
