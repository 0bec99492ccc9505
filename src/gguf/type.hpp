#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kiln::gguf {

/// One of ggml's tensor types.
struct Type {
  std::uint32_t number;
  std::string_view name;
  int block_length;
  int block_bytes;
};

std::span<const Type> types();

/// Nothing for a number that ggml has retired, or gave out after this table was written.
std::optional<Type> find_type(std::uint32_t number);

/// "q4_k", or "type 137" for a number that is not known.
std::string type_name(std::uint32_t number);

}  // namespace kiln::gguf
