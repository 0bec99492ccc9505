#pragma once

#include <memory>

#include "graph/repacked.hpp"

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

/// The copies that a host takes to be over when its call returns. The first four only start one, and that call ends
/// with settle(). A token's few small inputs are staged and not waited for even then, so whoever uses the GPU's memory
/// by other means calls finish() first. A context must be current.
class Transfers {
 public:
  explicit Transfers(const cuda::GpuPtr& gpu) : gpu_(gpu), stream_(gpu), staging_(gpu, staging_bytes) {}

  void write(Range to, const void* from);
  void read(void* to, Range from);
  void copy(Range to, const std::byte* from);
  void fill(Range range, unsigned char value);
  void settle();
  void finish();

 private:
  static constexpr std::size_t staging_bytes = 1 << 20;
  static constexpr std::size_t most_staged = 128 << 10;

  void wait();

  cuda::GpuPtr gpu_;
  cuda::OwnedStream stream_;
  PinnedMemory staging_;
  std::size_t staged_ = 0;
  bool unsettled_ = false;
};

}  // namespace kiln::graph
