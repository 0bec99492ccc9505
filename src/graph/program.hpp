// A graph as a list of steps, each of which is one operation.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/operation.hpp"

namespace kiln::graph {

/// A tensor's memory, whatever views of it there are.
struct Value {
  enum class Kind {
    persistent,  ///< outside the memory that the host reuses: weights, or a cache
    input,       ///< written before the program
    result,      ///< written by the program, and perhaps read after it
    local,       ///< only this program sees it, so it may move or vanish
  };

  Kind kind = Kind::local;
  std::byte* home = nullptr;  ///< where the host put it; null for a local of kiln's own
  std::size_t bytes = 0;
};

/// Until the values are placed, a tensor's address is symbolic: a value's number, and an offset into that value. Such
/// an address is as aligned as the real one will be, so operations check themselves as they always do.
inline constexpr unsigned offset_bits = 40;

[[nodiscard]] inline void* symbolic_address(int value, std::int64_t offset = 0) {
  return reinterpret_cast<void*>((static_cast<std::uintptr_t>(value + 1) << offset_bits) + offset);
}
[[nodiscard]] inline int value_of(const Tensor& tensor) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(tensor.data) >> offset_bits) - 1;
}
[[nodiscard]] inline std::size_t offset_of(const Tensor& tensor) {
  return reinterpret_cast<std::uintptr_t>(tensor.data) % (std::uintptr_t{1} << offset_bits);
}
[[nodiscard]] inline int value_of(const ops::Use& use) { return value_of(*use.tensor); }

struct Program {
  std::vector<Value> values;
  std::vector<ops::Operation> steps;
};

}  // namespace kiln::graph
