#include "ops/tensor.hpp"

#include <algorithm>

#include "matmul/strided_arguments.cuh"
#include "ops/aligned.hpp"
#include "platform/text.hpp"

namespace kiln {

Tensor dense(void* data, Type type, std::initializer_list<std::int64_t> sizes) {
  const ops::Check check("dense");
  if (sizes.size() > 4) check.fail(text::cat("a tensor has at most 4 dimensions, not ", sizes.size()));
  Tensor tensor{.data = data, .type = type, .sizes = {1, 1, 1, 1}};
  std::copy(sizes.begin(), sizes.end(), tensor.sizes.begin());
  std::int64_t stride = ops::block_bytes(type);
  for (int d = 0; d < 4; ++d) {
    tensor.strides[d] = stride;
    const std::int64_t steps = d == 0 ? tensor.sizes[0] / ops::block_length(type) : tensor.sizes[d];
    if (__builtin_mul_overflow(stride, steps, &stride)) check.fail(ops::describe(tensor) + " has more than 2^63 bytes");
  }
  return tensor;
}

namespace ops {
namespace {

using text::cat;
using view::Element;
using view::Operand;

std::string describe(const std::array<std::int64_t, 4>& sizes) {
  return cat("[", sizes[0], ", ", sizes[1], ", ", sizes[2], ", ", sizes[3], "]");
}

/// What the operand should have been, or null if its type will do.
const char* wanted_type(const Tensor& tensor, Types types) {
  const bool integer = std::holds_alternative<Integer>(tensor.type);
  switch (types) {
    case Types::f32:
      return is(tensor, Format::f32) ? nullptr : "f32";
    case Types::floats:
      return !integer && !is_quantized(tensor) ? nullptr : "f32, f16 or bf16";
    case Types::formats:
      return !integer ? nullptr : "of a float or quantised format";
    case Types::integers:
      return integer ? nullptr : "i32 or i64";
    case Types::i32:
      return is(tensor, Integer::i32) ? nullptr : "i32";
    case Types::all:
      break;
  }
  return nullptr;
}

Element element_of(const Tensor& tensor) {
  if (is(tensor, Format::f32)) return Element::f32;
  if (is(tensor, Format::f16)) return Element::f16;
  if (is(tensor, Format::bf16)) return Element::bf16;
  if (is(tensor, Integer::i32)) return Element::i32;
  return is(tensor, Integer::i64) ? Element::i64 : Element::block;
}

}  // namespace

bool is_empty(const Tensor& tensor) {
  return std::find(tensor.sizes.begin(), tensor.sizes.end(), 0) != tensor.sizes.end();
}

bool is_quantized(const Tensor& tensor) { return block_length(tensor.type) > 1; }

int block_length(Type type) {
  const Format* format = std::get_if<Format>(&type);
  return format != nullptr ? kiln::block_length(*format) : 1;
}

int block_bytes(Type type) {
  if (const Format* format = std::get_if<Format>(&type))
    return static_cast<int>(row_bytes(*format, block_length(type)));
  return type == Type(Integer::i64) ? 8 : 4;
}

std::string describe(const Tensor& tensor) {
  const Format* format = std::get_if<Format>(&tensor.type);
  return cat(format != nullptr ? name(*format) : is(tensor, Integer::i64) ? "i64" : "i32", " ", describe(tensor.sizes));
}

Tensor one_a_row(const Tensor& tensor) {
  const auto& [data, type, sizes, strides] = tensor;
  return {data, type, {1, sizes[0], sizes[1], sizes[2]}, {0, strides[0], strides[1], strides[2]}};
}

void Check::tensor(const char* name, const Tensor& tensor, Types types) const {
  const auto refuse = [&](const std::string& rule) { fail(cat(name, " is ", describe(tensor), ", but ", rule)); };
  if (const char* wanted = wanted_type(tensor, types)) refuse(cat("must be ", wanted));
  for (const std::int64_t size : tensor.sizes) {
    if (size < 0 || size > kLargestCount) refuse("each size must be from 0 to 2^30");
  }
  if (tensor.sizes[0] % block_length(tensor.type) != 0) {
    refuse(cat("its rows must be whole blocks of ", block_length(tensor.type)));
  }
  if (is_empty(tensor)) return;
  if (!given(tensor)) refuse("its data is null");
  const int alignment = view::block_alignment(block_bytes(tensor.type));
  bool aligned = is_aligned(tensor.data, alignment);
  for (int d = 0; d < 4; ++d) {
    if (tensor.sizes[d] == 1) continue;
    aligned = aligned && tensor.strides[d] % alignment == 0;
    std::int64_t span = 0;
    if (__builtin_mul_overflow(tensor.strides[d], 8 * tensor.sizes[d], &span))
      refuse("its strides span over 2^60 bytes");
  }
  if (!aligned) refuse(cat("its address and strides must be multiples of ", alignment, " bytes"));
}

void Check::shape(const char* name, const Tensor& tensor, const std::array<std::int64_t, 4>& sizes) const {
  if (tensor.sizes != sizes) fail(cat(name, " is ", describe(tensor), ", but must be ", describe(sizes)));
}

void Check::repeats(const char* name, const Tensor& tensor, const std::array<std::int64_t, 4>& sizes) const {
  for (int d = 0; d < 4; ++d) {
    if (sizes[d] != 0 && (tensor.sizes[d] == 0 || sizes[d] % tensor.sizes[d] != 0)) {
      fail(cat(name, " is ", describe(tensor), ", but each size must divide that of ", describe(sizes)));
    }
  }
}

void Check::optional_rows(const char* name, const Tensor& tensor, const Tensor& result) const {
  if (!given(tensor)) return;
  this->tensor(name, tensor, Types::floats);
  repeats(name, tensor, result.sizes);
  if (tensor.sizes[0] != 1 && tensor.sizes[0] != result.sizes[0]) {
    fail(cat(name, " is ", describe(tensor), ", but its rows must have 1 or ", result.sizes[0], " elements"));
  }
}

int Check::count(const char* what, std::initializer_list<std::int64_t> factors) const {
  std::int64_t product = 1;
  for (const std::int64_t factor : factors) {
    if (__builtin_mul_overflow(product, factor, &product) || product > kLargestCount) {
      fail(cat("it has more than 2^30 ", what, "; split it"));
    }
  }
  return static_cast<int>(product);
}

void Check::fail(const std::string& problem) const {
  throw Error(ErrorCode::invalid_argument, cat(operation_, ": ", problem));
}

Operand operand_of(const Tensor& tensor, std::initializer_list<Axis> axes, std::int64_t rows, int vector) {
  // Each axis adds (r / inner) * stride, and takes away (r / (inner * size)) * size * stride.
  std::array<std::pair<std::int64_t, std::int64_t>, Operand::kMaxTerms + 1> jumps{{{1, 0}}};
  const auto add = [&](std::int64_t divisor, std::int64_t jump) {
    if (divisor >= rows) return;
    auto* term = std::find_if(jumps.begin(), jumps.end(), [&](auto t) { return t.first == divisor || t.first == 0; });
    *term = {divisor, term->second + jump};
  };
  for (const Axis& axis : axes) {
    if (axis.size == 1) continue;
    add(axis.inner, axis.stride);
    add(axis.inner * axis.size, -axis.size * axis.stride);
  }

  const std::int64_t bytes = block_bytes(tensor.type);
  Operand operand{};
  operand.data = static_cast<gpu::u8*>(tensor.data);
  operand.step = tensor.sizes[0] == 1 ? 0 : tensor.strides[0];
  operand.element = element_of(tensor);
  operand.wide = operand.step == bytes && is_aligned(tensor.data, vector * bytes);
  for (const auto& [divisor, jump] : jumps) {
    operand.wide = operand.wide && jump % (vector * bytes) == 0;
    if (divisor == 1) {
      operand.stride = jump;
    } else if (jump != 0) {
      operand.terms[operand.term_count++] = {view::Divisor::of(divisor), jump};
    }
  }
  return operand;
}

}  // namespace ops
}  // namespace kiln
