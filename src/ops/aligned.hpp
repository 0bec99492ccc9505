#pragma once

#include <cstdint>

namespace kiln::ops {

inline bool is_aligned(const void* data, std::int64_t bytes) {
  return reinterpret_cast<std::uintptr_t>(data) % bytes == 0;
}

}  // namespace kiln::ops
