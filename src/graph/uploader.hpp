#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "graph/pinned.hpp"

namespace kiln::graph {

/// Copies from the host to a GPU. The driver moves memory that is not pinned, such as a mapped file, through one thread
/// at a fifth of the bus's speed. So here several threads each bring pieces of it into pinned memory, and send them on.
class Uploader {
 public:
  explicit Uploader(cuda::GpuPtr gpu) : gpu_(std::move(gpu)) {}

  /// As cuMemcpyHtoDAsync: memory that is not pinned has been read when it returns. One call at a time, with a context
  /// current.
  void upload(std::span<std::byte> to, const void* from, CUstream stream);

 private:
  /// Pinned memory for one piece, and the end of its last copy.
  struct Stage {
    explicit Stage(const cuda::GpuPtr& gpu);
    PinnedMemory memory;
    cuda::Event sent;
  };

  struct Job {
    std::span<std::byte> to;  ///< what no thread has taken yet
    const std::byte* from;
    std::size_t piece_bytes;
    CUstream stream;
    CUcontext context;
  };

  void start_helpers();
  void take_pieces(std::unique_lock<std::mutex>& lock);
  void send(const Job& piece, Stage& stage) const;

  cuda::GpuPtr gpu_;
  std::deque<Stage> stages_;
  std::deque<Stage*> unused_;  ///< the one that was sent longest ago comes first
  std::mutex mutex_;
  std::condition_variable_any changed_;
  Job job_{};
  std::exception_ptr failure_;
  std::vector<std::jthread> helpers_;
};

}  // namespace kiln::graph
