// The cuBLAS family: decode a bounded slice of the rows, multiply, finish; then the next slice.
#include <algorithm>

#include "ops/aligned.hpp"
#include "ops/matmul/packing.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using text::cat;
using Math = Method::Math;

/// Whether cuBLAS may write y itself. Its fastest kernels need rows that are aligned to 16 bytes.
bool takes_sums(const gpu::Product& product) {
  return product.bare && !product.gated && product.residual == nullptr && is_aligned(product.y, 16) &&
         product.y_stride % 4 == 0;
}

/// Of as few equal slices as fit in the scratch memory beside what is taken.
int rows_of_slice(int rows, std::int64_t bytes_a_row, std::size_t taken) {
  constexpr std::int64_t padding = 1024;
  const std::int64_t most_slice_bytes = 2 * most_packed_bytes - static_cast<std::int64_t>(taken) - padding;
  constexpr int step = 16;
  const auto most_rows = static_cast<int>(std::max<std::int64_t>(most_slice_bytes / bytes_a_row / step, 1)) * step;
  return gpu::round_up(ceil_div(rows, ceil_div(rows, most_rows)), step);
}

void launch_slices(Planner& planner, const MatmulKernels& kernels, const RepackedJob& job) {
  const auto& [product, gains] = job;
  const bool in_place = takes_sums(product);
  const int halves = product.gated ? 2 : 1;
  const std::int64_t row_bytes = std::int64_t{product.k_tiles} * kernels.method.token_bytes(kernels.format);
  const std::int64_t sum_bytes = in_place ? 0 : std::int64_t{product.slots} * static_cast<int>(sizeof(float));

  ScratchLayout layout;
  const std::size_t image = layout.add(product.slots * row_bytes);
  const std::size_t units = layout.add(product.slots * sizeof(float));
  const int slice_rows = rows_of_slice(product.rows, row_bytes + halves * sum_bytes, layout.bytes());
  const std::size_t decoded = layout.add(slice_rows * row_bytes);
  const std::size_t sums = layout.add(slice_rows * sum_bytes);
  const std::size_t gate_sums = layout.add(product.gated ? slice_rows * sum_bytes : 0);
  Scratch scratch = planner.scratch();
  std::byte* base = scratch.bytes(layout.bytes());
  const auto floats = [&](std::size_t offset) { return reinterpret_cast<float*>(base + offset); };

  gpu::Packed packed{};
  packed.image = reinterpret_cast<gpu::u8*>(base + image);
  packed.units = floats(units);
  packed.segment_k_tiles = product.k_tiles;
  launch_packing(planner, kernels, product, packed, pack_threads(kernels.format, product.k_tiles));

  const bool in_halves = kernels.method.in_halves();
  const int warps = kernels.method.shape.warps;
  for (int first = 0; first < product.rows; first += slice_rows) {
    float* const own_sums = in_place ? product.y + first : floats(sums);
    const gpu::Slice slice{.weights = base + decoded,
                           .sums = {own_sums, product.gated ? floats(gate_sums) : own_sums},
                           .sums_stride = in_place ? product.y_stride : slice_rows,
                           .first_row = first,
                           .rows = std::min(slice_rows, product.rows - first),
                           .in_place = in_place};
    for (int which = 0; which < halves; ++which) {
      launch_decoding(planner, kernels, product, slice, which);
      if (planner.is_dry()) continue;
      const float gain = in_halves ? gains.at(which) * kernels.format.half_unit : 1;
      planner.engine().blas().gemm({.y = slice.sums[which],
                                    .w = slice.weights,
                                    .x = packed.image,
                                    .rows = slice.rows,
                                    .columns = std::int64_t{product.k_tiles} * kernels.format.strip.k_tile(),
                                    .tokens = product.slots,
                                    .y_stride = slice.sums_stride,
                                    .input = in_halves ? cuda::Gemm::Type::f16 : cuda::Gemm::Type::f32,
                                    .alpha = gpu::Slice::usual_unit(in_halves) / gain,
                                    .stream = planner.stream(),
                                    .workspace = scratch.blas_workspace()});
    }
    const Dim3 grid(ceil_div(slice.rows * halves, 16 * warps), ceil_div(product.slots, gpu::Slice::kWarpSlots));
    planner.launch(kernels.choice, 2, {.grid = grid, .block = Dim3(gpu::kWarpSize, warps)}, product, packed, slice);
  }
}

class Library final : public Family {
 public:
  [[nodiscard]] std::vector<Method> methods(Math math, const Bucket& /*bucket*/,
                                            const Profile& /*profile*/) const override {
    return {{.family = Method::Family::library,
             .math = math,
             .shape = {.tokens = 1, .warps = 8, .row_tiles = 1, .x_stages = 0, .w_stages = 0}}};
  }

  [[nodiscard]] std::string name(const Method& method) const override {
    return method.in_halves() ? "cublas.f16" : "cublas.f32";
  }

  [[nodiscard]] std::string why_unfit(const Method& method, const Bucket& bucket,
                                      const Profile& profile) const override {
    if (bucket.rounding == Rounding::none) return "is not worth loading for the few products that stay in f32";
    if (bucket.experts) return "cannot follow a routing that is on the device";
    return method.in_halves() && profile.capability < 70 ? "is slower than f32 without tensor cores" : "";
  }

  [[nodiscard]] std::vector<Candidate> kernels(const Method& method, const quant::FormatInfo& format,
                                               bool /*experts*/) const override {
    constexpr std::string_view header = "matmul/library.cuh";
    const char* in_halves = method.in_halves() ? "true>" : "false>";
    return {jit::builtin_kernel({}, {format.header, header}, cat("expand_weights<", format.type, ", ", in_halves)),
            pack_kernel(header, cat("PlainImage<", format.strip.piece, ", ", in_halves)),
            jit::builtin_kernel("finish_slice", {header}, cat("finish_slice<", in_halves))};
  }
  [[nodiscard]] std::size_t writing_kernel() const override { return 2; }

  [[nodiscard]] int token_bytes(const Method& method, const quant::FormatInfo& format) const override {
    return format.strip.k_tile() * (method.in_halves() ? 2 : 4);
  }

  [[nodiscard]] std::int64_t most_slots(const MatmulKernels& kernels, const MatmulProblem& problem) const override {
    return most_packed_slots(kernels, problem);
  }

  void launch(Planner& planner, const MatmulKernels& kernels, const Job& job) const override {
    launch_slices(planner, kernels, std::get<RepackedJob>(job));
  }
};

}  // namespace

const Family& library_family() {
  static constexpr Library family;
  return family;
}

void launch_decoding(Planner& planner, const MatmulKernels& kernels, const gpu::Product& product,
                     const gpu::Slice& slice, int which) {
  const int warps = kernels.method.shape.warps;
  const Dim3 grid(ceil_div(slice.rows, gpu::kStripRows * warps), product.k_tiles);
  planner.launch(kernels.choice, 0, {.grid = grid, .block = Dim3(gpu::kWarpSize, warps)}, product, slice, which);
}

}  // namespace kiln::ops
