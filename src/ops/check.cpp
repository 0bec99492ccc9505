#include "ops/check.hpp"

#include "matmul/strided_arguments.cuh"
#include "ops/aligned.hpp"
#include "platform/system.hpp"
#include "platform/text.hpp"

namespace kiln::ops {
namespace {

using text::cat;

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

}  // namespace

void Check::tensor(const char* name, const Tensor& tensor, Types types) const {
  const auto refuse = [&](const std::string& rule) { fail(cat(name, " is ", describe(tensor), ", but ", rule)); };
  if (const char* wanted = wanted_type(tensor, types)) refuse(cat("must be ", wanted));
  for (const std::int64_t size : tensor.sizes) {
    if (size < 0 || size > largest_count) refuse("each size must be from 0 to 2^30");
  }
  if (tensor.sizes[0] % block_length(tensor.type) != 0) {
    refuse(cat("its rows must be whole blocks of ", block_length(tensor.type)));
  }
  if (is_empty(tensor)) return;
  if (!given(tensor)) refuse("its data is null");
  const int alignment = gpu::view::block_alignment(block_bytes(tensor.type));
  bool aligned = is_aligned(tensor.data, alignment);
  for (int d = 0; d < 4; ++d) {
    if (tensor.sizes[d] == 1) continue;
    aligned = aligned && tensor.strides[d] % alignment == 0;
    std::int64_t span = 0;
    if (platform::overflows(tensor.strides[d], 8 * tensor.sizes[d], span)) refuse("its strides span over 2^60 bytes");
  }
  if (!aligned) refuse(cat("its address and strides must be multiples of ", alignment, " bytes"));
}

void Check::shape(const char* name, const Tensor& tensor, const Sizes& sizes) const {
  if (tensor.sizes != sizes) fail(cat(name, " is ", describe(tensor), ", but must be ", describe(sizes)));
}

void Check::f32(const char* name, const Tensor& tensor, const Sizes& sizes) const {
  this->tensor(name, tensor, Types::f32);
  shape(name, tensor, sizes);
}

void Check::repeats(const char* name, const Tensor& tensor, const Sizes& sizes) const {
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
    if (platform::overflows(product, factor, product) || product > largest_count) {
      fail(cat("it has more than 2^30 ", what, "; split it"));
    }
  }
  return static_cast<int>(product);
}

void Check::fail(const std::string& problem) const {
  throw Error(ErrorCode::invalid_argument, cat(operation_, ": ", problem));
}

}  // namespace kiln::ops
