// The families for a matrix that is a view in the file's layout, such as a KV cache.
#include <algorithm>
#include <bit>

#include "matmul/strided_arguments.cuh"
#include "ops/general.hpp"
#include "ops/matmul/family.hpp"
#include "ops/matmul/tuning.hpp"
#include "ops/row_space.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using text::cat;
using Math = Method::Math;

/// x or y, with vectors numbered by token, then by their place among those that share a matrix, then by matrix.
view::Operand vectors_of(const Tensor& tensor, const Tensor& a, int count) {
  const std::int64_t tokens = tensor.sizes[1];
  const std::int64_t sharing2 = tensor.sizes[2] / a.sizes[2];
  const std::int64_t sharing3 = tensor.sizes[3] / a.sizes[3];
  const std::int64_t vectors = tokens * sharing2 * sharing3;
  return operand_of(tensor,
                    {{1, tokens, tensor.strides[1]},
                     {tokens, sharing2, tensor.strides[2]},
                     {tokens * sharing2, sharing3, tensor.strides[3]},
                     {vectors, a.sizes[2], sharing2 * tensor.strides[2]},
                     {vectors * a.sizes[2], a.sizes[3], sharing3 * tensor.strides[3]}},
                    count);
}

view::Operand matrices_of(const Tensor& a) {
  constexpr int vector_bytes = 16;
  view::Operand operand = operand_of(a, {{1, a.sizes[2], a.strides[2]}, {a.sizes[2], a.sizes[3], a.strides[3]}},
                                     a.sizes[2] * a.sizes[3], std::max(vector_bytes / block_bytes(a.type), 1));
  operand.wide = operand.wide && (a.sizes[1] == 1 || a.strides[1] % vector_bytes == 0);
  return operand;
}

/// A block of these threads takes so many rows by `method.shape.tokens` vectors.
void launch_blocks(Planner& planner, const MatmulKernels& kernels, const StridedJob& job, Dim3 threads, int rows) {
  const auto& [y, a, x] = job;
  const StridedShape shape = strided_shape(a, x);
  const auto all_vectors = static_cast<int>(rows_of(x));
  const view::ProductArguments arguments{
      .rows = static_cast<int>(shape.rows),
      .columns = static_cast<int>(shape.columns),
      .vectors = static_cast<int>(shape.vectors),
      .vector_blocks = view::Radix::of(ceil_div<std::int64_t>(shape.vectors, kernels.method.shape.tokens)),
      .row_blocks = view::Radix::of(ceil_div<std::int64_t>(shape.rows, rows)),
      .row_stride = a.strides[1],
      .a = matrices_of(a),
      .x = vectors_of(x, a, all_vectors),
      .y = vectors_of(y, a, all_vectors),
  };
  const unsigned blocks =
      Check("matmul").count("tiles", {arguments.vector_blocks.size, arguments.row_blocks.size, shape.matrices});
  planner.launch(kernels.choice, 0, {.grid = blocks, .block = threads}, arguments);
}

class StridedTiles final : public Family {
 public:
  [[nodiscard]] std::vector<Method> methods(Math math, const Bucket& bucket,
                                            const Profile& /*profile*/) const override {
    Method method{.family = Method::Family::strided_tiles, .math = math};
    method.shape.tokens = bucket.tokens();
    method.shape.warps = view::kProductThreads / gpu::kWarpSize;
    method.stream_bytes = is_small(method) ? sizeof(view::SmallTile::Shared) : sizeof(view::LargeTile::Shared);
    return {method};
  }

  [[nodiscard]] std::string name(const Method& method) const override {
    return cat(is_small(method) ? "small" : "large", " mma tiles", method.math == Math::f16_turing ? " (k8)" : "");
  }

  [[nodiscard]] std::vector<Candidate> kernels(const Method& method, const quant::FormatInfo& format,
                                               bool /*experts*/) const override {
    Candidate kernel = format_kernel("matmul/strided_tiles.cuh", "strided_tiles", format.format,
                                     is_small(method) ? ", SmallTile" : ", LargeTile");
    kernel.needs = {Feature::mma_k8};
    if (method.math == Math::f16) kernel.needs.push_back(Feature::mma_k16);
    return {kernel};
  }

  void launch(Planner& planner, const MatmulKernels& kernels, const Job& job) const override {
    launch_blocks(planner, kernels, std::get<StridedJob>(job), view::kProductThreads, kernels.method.shape.tokens);
  }

 private:
  static bool is_small(const Method& method) { return method.shape.tokens == view::SmallTile::kSide; }
};

class StridedDots final : public Family {
 public:
  /// Without shared memory, a team is a warp at most.
  [[nodiscard]] std::vector<Method> methods(Math math, const Bucket& bucket,
                                            const Profile& /*profile*/) const override {
    Method portable{.family = Method::Family::strided_dots, .math = math};
    portable.shape.tokens = std::min(bucket.tokens(), view::kDotVectors);
    portable.shape.warps = view::kProductThreads / gpu::kWarpSize;
    Method whole_blocks = portable;
    whole_blocks.stream_bytes = sizeof(view::DotShared);
    return {whole_blocks, portable};
  }

  [[nodiscard]] std::string name(const Method& method) const override {
    return method.stream_bytes > 0 ? "dot products" : "portable dot products";
  }

  [[nodiscard]] std::vector<Candidate> kernels(const Method& method, const quant::FormatInfo& format,
                                               bool /*experts*/) const override {
    return {format_kernel("matmul/strided_dots.cuh", "strided_dots", format.format, cat(", ", method.shape.tokens))};
  }

  void launch(Planner& planner, const MatmulKernels& kernels, const Job& job) const override {
    const auto& views = std::get<StridedJob>(job);
    const unsigned team = team_of(strided_shape(views.a, views.x), kernels.method);
    const unsigned teams = team > gpu::kWarpSize ? 1 : view::kProductThreads / 2 / team;
    launch_blocks(planner, kernels, views, {team, teams}, static_cast<int>(teams) * view::kDotRows);
  }

 private:
  /// Enough lanes that a row is read in long runs and the GPU is full, and no more, as each doubling is an exchange.
  static unsigned team_of(const StridedShape& shape, const Method& method) {
    const int most = method.stream_bytes > 0 ? view::kProductThreads : gpu::kWarpSize;
    const std::int64_t runs = ceil_div<std::int64_t>(shape.columns, view::kRunLength);
    const std::int64_t teams = ceil_div<std::int64_t>(shape.rows, view::kDotRows) * shape.matrices *
                               ceil_div<std::int64_t>(shape.vectors, method.shape.tokens);
    const std::int64_t wanted =
        std::max(std::clamp<std::int64_t>(runs / 4, 4, gpu::kWarpSize), tuning::dot_threads_wanted / teams);
    return std::bit_ceil(static_cast<unsigned>(std::min<std::int64_t>({wanted, runs, most})));
  }
};

}  // namespace

const Family& strided_tiles_family() {
  static constexpr StridedTiles family;
  return family;
}

const Family& strided_dots_family() {
  static constexpr StridedDots family;
  return family;
}

}  // namespace kiln::ops
