// The cuBLAS rung: decode a bounded slice of the rows, multiply, finish; then the next slice.
#include <algorithm>

#include "formats/weights.hpp"
#include "ops/aligned.hpp"
#include "ops/matmul/launch.hpp"
#include "ops/scratch.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;

/// Whether cuBLAS may write y itself. Its fastest kernels need rows that are aligned to 16 bytes.
bool takes_sums(const gpu::Product& product) {
  return product.plain && is_aligned(product.y, 16) && product.y_stride % 4 == 0;
}

/// Of as few equal slices as fit in the scratch memory beside what is taken.
int rows_of_slice(int rows, std::int64_t bytes_a_row, std::size_t taken) {
  constexpr std::int64_t padding = 1024;
  const std::int64_t most_slice_bytes = 2 * most_packed_bytes - static_cast<std::int64_t>(taken) - padding;
  constexpr int step = 16;
  const auto most_rows = static_cast<int>(std::max<std::int64_t>(most_slice_bytes / bytes_a_row / step, 1)) * step;
  return gpu::round_up(ceil_div(rows, ceil_div(rows, most_rows)), step);
}

}  // namespace

void MatmulKernels::decode(const gpu::Product& product, const gpu::Slice& slice, int which, Stream stream) const {
  const int warps = method_.shape.warps;
  const Dim3 grid(ceil_div(slice.rows, gpu::kStripRows * warps), product.spans);
  kernels_[0].launch({.grid = grid, .block = Dim3(gpu::kWarpSize, warps), .stream = stream}, product, slice, which);
}

void MatmulKernels::launch_library(const gpu::Product& product, const Weights& weights, const Weights* gate,
                                   Stream stream) const {
  const bool in_place = takes_sums(product);
  const int halves = product.gated ? 2 : 1;
  const std::int64_t row_bytes = std::int64_t{product.spans} * method_.token_bytes(format_);
  const std::int64_t sum_bytes = in_place ? 0 : std::int64_t{product.slots} * static_cast<int>(sizeof(float));

  ScratchLayout layout;
  const std::size_t image = layout.add(product.slots * row_bytes);
  const std::size_t units = layout.add(product.slots * sizeof(float));
  const int slice_rows = rows_of_slice(product.rows, row_bytes + halves * sum_bytes, layout.bytes());
  const std::size_t decoded = layout.add(slice_rows * row_bytes);
  const std::size_t sums = layout.add(slice_rows * sum_bytes);
  const std::size_t gate_sums = layout.add(product.gated ? slice_rows * sum_bytes : 0);
  Scratch scratch(engine_, stream);
  std::byte* base = scratch.bytes(layout.bytes());
  const auto floats = [&](std::size_t offset) { return reinterpret_cast<float*>(base + offset); };

  gpu::Packed packed{};
  packed.image = reinterpret_cast<gpu::u8*>(base + image);
  packed.units = floats(units);
  packed.segment_spans = product.spans;
  pack(product, packed, pack_threads(format_, product.spans), stream);

  const bool in_halves = method_.in_halves();
  const int warps = method_.shape.warps;
  for (int first = 0; first < product.rows; first += slice_rows) {
    float* const own_sums = in_place ? product.y + first : floats(sums);
    const gpu::Slice slice{.weights = base + decoded,
                           .sums = {own_sums, product.gated ? floats(gate_sums) : own_sums},
                           .sums_stride = in_place ? product.y_stride : slice_rows,
                           .first_row = first,
                           .rows = std::min(slice_rows, product.rows - first),
                           .in_place = in_place};
    for (int which = 0; which < halves; ++which) {
      decode(product, slice, which, stream);
      const float gain =
          in_halves ? Weights::State::of(which == 0 ? weights : *gate).first_gain * format_.half_unit : 1;
      engine_.blas().gemm({.y = slice.sums[which],
                           .w = slice.weights,
                           .x = packed.image,
                           .rows = slice.rows,
                           .columns = std::int64_t{product.spans} * format_.strip.span(),
                           .tokens = product.slots,
                           .y_stride = slice.sums_stride,
                           .input = in_halves ? cuda::Gemm::Type::f16 : cuda::Gemm::Type::f32,
                           .alpha = gpu::Slice::usual_unit(in_halves) / gain,
                           .stream = stream,
                           .workspace = scratch.blas_workspace()});
    }
    const Dim3 grid(ceil_div(slice.rows * halves, 16 * warps), ceil_div(product.slots, gpu::Slice::kWarpSlots));
    kernels_[2].launch({.grid = grid, .block = Dim3(gpu::kWarpSize, warps), .stream = stream}, product, packed, slice);
  }
}

}  // namespace kiln::ops
