#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <set>
#include <span>
#include <thread>
#include <vector>

#include "graph/pinned.hpp"

namespace kiln::graph {

/// Copies from the host to a GPU. The driver moves memory that is not pinned, such as a mapped file, through one thread
/// at a fifth of the bus's speed. So here several threads each bring pieces of it into pinned memory, and send them on.
/// One call at a time, with a context current.
class Uploader {
 public:
  using Ticket = std::uint64_t;  ///< counts from 1

  explicit Uploader(cuda::GpuPtr gpu) : gpu_(std::move(gpu)) {}

  /// As cuMemcpyHtoDAsync: memory that is not pinned has been read when it returns.
  void upload(std::span<std::byte> to, const void* from, CUstream stream);

  /// Returns at once. Copies that have been started reach the stream in any order.
  [[nodiscard]] Ticket start(std::span<std::byte> to, const void* from, CUstream stream);

  /// Returns when that copy and all before it have been read, and are on their streams.
  void finish(Ticket ticket);

 private:
  /// Pinned memory for one piece, and the end of its last copy.
  struct Stage {
    explicit Stage(const cuda::GpuPtr& gpu);
    PinnedMemory memory;
    cuda::Event sent;
  };

  struct Piece {
    Ticket ticket;
    std::span<std::byte> to;
    const std::byte* from;
    CUstream stream;
    CUcontext context;
  };

  void start_helpers();
  void take_piece(std::unique_lock<std::mutex>& lock);
  void send(const Piece& piece, Stage& stage) const;

  cuda::GpuPtr gpu_;
  std::deque<Stage> stages_;
  std::deque<Stage*> unused_;  ///< the one that was sent longest ago comes first
  std::mutex mutex_;
  std::condition_variable_any queued_, sent_;
  std::deque<Piece> queue_;
  std::multiset<Ticket> unsent_;  ///< of each piece that is in the queue or with a thread
  Ticket last_ticket_ = 0;
  std::exception_ptr failure_;
  std::vector<std::jthread> helpers_;
};

}  // namespace kiln::graph
