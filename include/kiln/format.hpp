#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "kiln/error.hpp"

namespace kiln {

/// How weights are stored: f32, f16, q8_0, q4_k and so on. The values are GGUF's type numbers.
enum class Format {
#define KILN_FORMAT(name, NAME, number) name = (number),
#include "kiln/formats.def"
#undef KILN_FORMAT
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
