#include "ops/matmul/strided_product.hpp"

#include "matmul/strided_arguments.cuh"
#include "ops/general.hpp"
#include "ops/tensor.hpp"

namespace kiln {
namespace ops {
namespace {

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
  constexpr int kVectorBytes = 16;
  view::Operand operand = operand_of(a, {{1, a.sizes[2], a.strides[2]}, {a.sizes[2], a.sizes[3], a.strides[3]}},
                                     a.sizes[2] * a.sizes[3], std::max(kVectorBytes / block_bytes(a.type), 1));
  operand.wide = operand.wide && (a.sizes[1] == 1 || a.strides[1] % kVectorBytes == 0);
  return operand;
}

}  // namespace

void strided_product(const Device& device, const Tensor& y, const Tensor& a, const Tensor& x, Stream stream,
                     std::optional<StridedKernel> forced) {
  const Check check("matmul");
  check.tensor("y", y, Types::f32);
  check.tensor("a", a, Types::formats);
  check.tensor("x", x, Types::f32);
  check.shape("x", x, {a.sizes[0], x.sizes[1], x.sizes[2], x.sizes[3]});
  check.repeats("a", a, {a.sizes[0], a.sizes[1], x.sizes[2], x.sizes[3]});
  check.shape("y", y, {a.sizes[1], x.sizes[1], x.sizes[2], x.sizes[3]});
  if (is_empty(y)) return;

  const int all_vectors = check.count("vectors", {x.sizes[1], x.sizes[2], x.sizes[3]});
  const std::int64_t matrices = a.sizes[2] * a.sizes[3];
  const StridedShape shape{a.sizes[1], a.sizes[0], all_vectors / matrices, matrices};
  const StridedKernel top = forced ? *forced : fastest_kernel(device.profile(), shape);
  const jit::Choice& choice = strided_kernel(device, std::get<Format>(a.type), top);
  const StridedBlock block = strided_block(top, choice.plan.index, shape);

  const view::ProductArguments arguments{
      .rows = static_cast<int>(shape.rows),
      .columns = static_cast<int>(shape.columns),
      .vectors = static_cast<int>(shape.vectors),
      .vector_blocks = view::Radix::of(gpu::ceil_div<std::int64_t>(shape.vectors, block.vectors)),
      .row_blocks = view::Radix::of(gpu::ceil_div<std::int64_t>(shape.rows, block.rows)),
      .row_stride = a.strides[1],
      .a = matrices_of(a),
      .x = vectors_of(x, a, all_vectors),
      .y = vectors_of(y, a, all_vectors),
  };
  const unsigned blocks = check.count("tiles", {arguments.vector_blocks.size, arguments.row_blocks.size, matrices});
  choice.kernels.front().launch({.grid = blocks, .block = block.threads, .stream = stream}, arguments);
}

}  // namespace ops

void matmul(const Device& device, const Tensor& y, const Tensor& a, const Tensor& x, Stream stream) {
  ops::strided_product(device, y, a, x, stream, std::nullopt);
}

}  // namespace kiln
