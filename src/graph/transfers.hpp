#pragma once

#include <memory>

#include "graph/repacked.hpp"
#include "graph/uploader.hpp"

namespace kiln::graph {

/// The copies that a host takes to be over when its call returns. The first six only start one, and that call ends
/// with settle(). A token's few small inputs are staged and not waited for even then, so whoever uses the GPU's memory
/// by other means calls finish() first. A context must be current.
class Transfers {
 public:
  explicit Transfers(const cuda::GpuPtr& gpu)
      : gpu_(gpu), stream_(gpu), sent_(gpu, CU_EVENT_DISABLE_TIMING), staging_(gpu, staging_bytes), uploader_(gpu) {}

  void write(Range to, const void* from);
  /// Fills `to` with rows of `row_bytes`, which on the host lie `stride` apart.
  void gather(Range to, const std::byte* from, std::size_t row_bytes, std::size_t stride);
  void read(void* to, Range from);
  /// The reverse of gather().
  void scatter(std::byte* to, Range from, std::size_t row_bytes, std::size_t stride);
  void copy(Range to, const std::byte* from);
  void fill(Range range, unsigned char value);
  void settle();
  void finish();
  /// The same for the later work on one stream alone, and the host does not wait.
  void put_before(CUstream stream);

  /// For copies on other streams.
  [[nodiscard]] Uploader& uploader() { return uploader_; }

 private:
  static constexpr std::size_t staging_bytes = 1 << 20;
  static constexpr std::size_t most_staged = 128 << 10;

  void wait();

  cuda::GpuPtr gpu_;
  cuda::OwnedStream stream_;
  cuda::Event sent_;
  PinnedMemory staging_;
  Uploader uploader_;
  std::size_t staged_ = 0;
  bool unsettled_ = false;
};

}  // namespace kiln::graph
