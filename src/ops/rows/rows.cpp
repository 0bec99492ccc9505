// Copies, and rows that move to or from a table. Any of them may convert on the way.
#include <numeric>

#include "formats/weights.hpp"
#include "matmul/strided_arguments.cuh"
#include "ops/general.hpp"
#include "ops/map/map.hpp"

namespace kiln {
namespace ops {
namespace {

using view::BlockArguments;
using view::Element;
using view::ElementwiseArguments;
using Table = ElementwiseArguments::Table;

/// Between tensors of one type nothing is converted. They become words or half-words, which keep every bit.
void as_raw_bits(const Check& check, Tensor& y, Tensor& x) {
  if (y.type != x.type) return;
  const int bytes = block_bytes(y.type);
  const bool whole_words = view::block_alignment(bytes) == 4;
  const int unit = whole_words ? 4 : 2;
  for (Tensor* tensor : {&y, &x}) {
    if (bytes != unit) {
      const std::int64_t blocks = tensor->sizes[0] / block_length(tensor->type);
      if ((blocks > 1 && tensor->strides[0] != bytes) || blocks * bytes % unit != 0) {
        check.fail(describe(*tensor) + " can be copied as it is only in rows without gaps, of an even number of bytes");
      }
      tensor->sizes[0] = blocks * bytes / unit;
      tensor->strides[0] = unit;
    }
    tensor->type = whole_words ? Format::f32 : Format::bf16;
    check.tensor("as raw words, a tensor", *tensor, Types::all);
  }
}

void check_conversion(const Check& check, const Tensor& to, const Tensor& from) {
  const auto is_float = [](const Tensor& t) { return std::holds_alternative<Format>(t.type) && !is_quantized(t); };
  const auto is_plain = [&](const Tensor& t) { return is_float(t) || is(t, Integer::i32); };
  const bool possible = to.type == from.type || (is_plain(to) && is_plain(from)) ||
                        (is_float(to) && is_quantized(from)) ||
                        (is_float(from) && is_quantized(to) && can_quantize(std::get<Format>(to.type)));
  if (!possible) {
    check.fail("cannot convert " + describe(from) + " to " + describe(to) +
               "; floats convert to and from i32, from any format, and to q4_0, q4_1, q5_0, q5_1, q8_0 and iq4_nl");
  }
}

void check_numbers(const Check& check, const Tensor& rows, const Tensor& moved) {
  check.tensor("rows", rows, Types::integers);
  check.shape("rows", rows, {moved.sizes[1], rows.sizes[1], rows.sizes[2], 1});
  check.repeats("rows", rows, {moved.sizes[1], moved.sizes[2], moved.sizes[3], 1});
}

void check_table(const Check& check, const Tensor& table, const Tensor& rows, const Tensor& moved) {
  check_numbers(check, rows, moved);
  check.shape("the table", table, {moved.sizes[0], table.sizes[1], table.sizes[2], table.sizes[3]});
  check.repeats("the table", table, {moved.sizes[0], table.sizes[1], moved.sizes[2], moved.sizes[3]});
}

void launch_blocks(const Device& device, const RowSpace& space, Format format, BlockKernel kernel,
                   BlockArguments arguments, Stream stream) {
  const Launch launch = space.in_chunks(arguments.chunks, stream, view::kRunLength, view::kBlockLanes);
  block_kernel(device, format, kernel).launch(launch, arguments);
}

/// Runs the kernel that converts x's type to y's, on operands that `arguments` has.
void convert(const Device& device, const RowSpace& space, const Tensor& y, const Tensor& x,
             ElementwiseArguments& arguments, Stream stream) {
  if (is_quantized(y)) {
    launch_blocks(device, space, std::get<Format>(y.type), BlockKernel::quantize,
                  {{}, arguments.x, arguments.y, arguments.lookup}, stream);
  } else if (is_quantized(x)) {
    launch_blocks(device, space, std::get<Format>(x.type), BlockKernel::decode,
                  {{}, arguments.y, arguments.x, arguments.lookup}, stream);
  } else {
    if (is(y, Format::bf16) && is(x, Format::bf16)) arguments.y.element = arguments.x.element = Element::bits16;
    launch_elementwise(device, space, arguments, {}, stream);
  }
}

double element_count(const Tensor& tensor) {
  return std::accumulate(tensor.sizes.begin(), tensor.sizes.end(), 1.0, std::multiplies<double>());
}

}  // namespace
}  // namespace ops

void copy(const Device& device, const Tensor& y, const Tensor& x, Stream stream) {
  using namespace ops;
  const Check check("copy");
  check.tensor("y", y, Types::all);
  check.tensor("x", x, Types::all);
  check_conversion(check, y, x);
  if (element_count(y) != element_count(x)) check.fail(describe(y) + " and " + describe(x) + " differ in size");
  if (is_empty(y)) return;

  Tensor to = with_longest_rows(y);
  Tensor from = with_longest_rows(x);
  as_raw_bits(check, to, from);
  const std::int64_t length = std::gcd(to.sizes[0], from.sizes[0]);
  if (length % block_length(to.type) != 0 || length % block_length(from.type) != 0) {
    check.fail("a gap between rows falls inside a block; copy " + describe(x) + " to dense floats first");
  }
  const RowSpace space(check, to, length);
  ElementwiseArguments arguments{};
  arguments.y = space.in_order(to);
  arguments.x = space.in_order(from);
  convert(device, space, to, from, arguments, stream);
}

void get_rows(const Device& device, const Tensor& y, const Tensor& table, const Tensor& rows, Stream stream) {
  using namespace ops;
  const Check check("get_rows");
  check.tensor("y", y, Types::all);
  check.tensor("the table", table, Types::all);
  check_table(check, table, rows, y);
  check_conversion(check, y, table);
  if (is_quantized(y) && y.type != table.type) check.fail("it does not quantise; use set_rows or copy");
  if (is_empty(y)) return;

  Tensor to = y;
  Tensor from = table;
  as_raw_bits(check, to, from);
  const RowSpace space(check, to);
  ElementwiseArguments arguments{};
  arguments.table = Table::x;
  arguments.y = space.repeated(to);
  arguments.x = space.table(from, rows, arguments.lookup);
  convert(device, space, to, from, arguments, stream);
}

void get_rows(const Tensor& y, const Weights& table, const Tensor& rows, Stream stream) {
  using namespace ops;
  const Check check("get_rows");
  const Weights::State& weights = Weights::State::of(table);
  weights.check_exists();
  const auto [format, row_count, columns, matrices] = table.shape();
  const Tensor view{weights.data, format, {columns, row_count, matrices, 1}, {0, 0, weights.matrix_bytes, 0}};
  check.tensor("y", y, Types::floats);
  check_table(check, view, rows, y);
  if (is_empty(y)) return;

  const RowSpace space(check, y);
  BlockArguments arguments{};
  arguments.floats = space.repeated(y);
  arguments.blocks = space.table(view, rows, arguments.lookup);
  launch_blocks(weights.engine->device(), space, format, BlockKernel::decode_weights, arguments, stream);
}

void set_rows(const Device& device, const Tensor& table, const Tensor& x, const Tensor& rows, Stream stream) {
  using namespace ops;
  const Check check("set_rows");
  check.tensor("the table", table, Types::all);
  check.tensor("x", x, Types::all);
  check_numbers(check, rows, x);
  check.shape("the table", table, {x.sizes[0], table.sizes[1], x.sizes[2], x.sizes[3]});
  check_conversion(check, table, x);
  if (is_quantized(x) && x.type != table.type) check.fail("it does not decode; use get_rows or copy");
  if (is_empty(x) || is_empty(table)) return;

  Tensor to = table;
  Tensor from = x;
  as_raw_bits(check, to, from);
  const RowSpace space(check, from);
  ElementwiseArguments arguments{};
  arguments.table = Table::y;
  arguments.y = space.table(to, rows, arguments.lookup);
  arguments.x = space.repeated(from);
  convert(device, space, to, from, arguments, stream);
}

void add_rows(const Device& device, const Tensor& y, const Tensor& x, const Tensor& table, const Tensor& rows,
              Stream stream) {
  using namespace ops;
  const Check check("add_rows");
  check.tensor("y", y, Types::floats);
  check.tensor("x", x, Types::floats);
  check.tensor("the table", table, Types::floats);
  check.shape("x", x, y.sizes);
  check_table(check, table, rows, y);
  if (is_empty(y)) return;

  const RowSpace space(check, y);
  ElementwiseArguments arguments{};
  arguments.table = Table::operand;
  arguments.y = space.repeated(y);
  arguments.x = space.repeated(x);
  arguments.operands[0] = space.table(table, rows, arguments.lookup);
  launch_elementwise(device, space, arguments, {{Op::add}}, stream);
}

}  // namespace kiln
