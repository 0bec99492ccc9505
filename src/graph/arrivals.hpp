#pragma once

#include "graph/uploader.hpp"

namespace kiln::graph {

/// Uploads of experts, on a stream of their own. The host goes on while they are staged, and a product can work on
/// those that have come while the others are on their way. A context must be current.
class Arrivals {
 public:
  using Bytes = std::span<const std::byte>;  ///< of device memory

  /// Any other work on `reader` must follow an await of what it touches, and await_all() must precede the next upload.
  Arrivals(const cuda::GpuPtr& gpu, CUstream reader) : gpu_(gpu), reader_(reader), stream_(gpu), uploader_(gpu) {}

  /// It follows the reader's earlier work. `from` is read until the upload has been awaited.
  void upload(std::span<std::byte> to, const void* from);

  [[nodiscard]] bool is_idle() const { return pieces_.empty(); }

  /// Afterwards, to synchronise the context is to wait for all uploads.
  void send_all() { uploader_.finish(is_idle() ? 0 : pieces_.back().ticket); }

  /// The reader's later work waits for the uploads to those bytes.
  void await(Bytes bytes);
  void await_all() { await_first(pieces_.size()); }

 private:
  struct Piece {
    Bytes to;
    Uploader::Ticket ticket;  ///< of the last staged one up to here, or 0
    CUevent arrived;          ///< null for most
  };

  void await_first(std::size_t count);
  [[nodiscard]] CUevent mark(CUstream stream);

  cuda::GpuPtr gpu_;
  CUstream reader_;
  cuda::OwnedStream stream_;
  Uploader uploader_;
  std::vector<Piece> pieces_;  ///< that have not been awaited
  std::deque<cuda::Event> events_;
  std::size_t used_events_ = 0, unmarked_bytes_ = 0;
};

}  // namespace kiln::graph
