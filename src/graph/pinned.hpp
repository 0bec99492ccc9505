#pragma once

#include "cuda/handles.hpp"

namespace kiln::graph {

/// Host memory that every GPU can copy to and from by itself.
class PinnedMemory {
 public:
  PinnedMemory(cuda::GpuPtr gpu, std::size_t bytes);
  ~PinnedMemory();
  PinnedMemory(const PinnedMemory&) = delete;
  PinnedMemory& operator=(const PinnedMemory&) = delete;

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  cuda::GpuPtr gpu_;
  void* data_ = nullptr;
};

/// Whoever has pinned it. A context must be current.
[[nodiscard]] bool is_pinned(const cuda::Gpu& gpu, const void* memory);

}  // namespace kiln::graph
