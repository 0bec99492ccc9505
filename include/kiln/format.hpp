#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "kiln/error.hpp"

namespace kiln {

/// How weights are stored. The values are GGUF's type numbers.
enum class Format {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q2_k = 10,
  q3_k = 11,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  iq4_nl = 20,
  iq4_xs = 23,
  bf16 = 30,
  mxfp4 = 39,
  nvfp4 = 40,
};

KILN_API std::span<const Format> formats();
KILN_API std::string_view name(Format format);

/// Any letter case. A format that kiln lacks is refused by name, with the list of those that it has.
KILN_API Format parse_format(std::string_view text);

/// A row's length must be a multiple of this.
KILN_API int block_length(Format format);
KILN_API std::size_t row_bytes(Format format, std::int64_t columns);

/// Decodes whole blocks on the host, to the same bits as ggml.
KILN_API void decode(Format format, std::span<const std::byte> blocks, std::span<float> values);

}  // namespace kiln
