#include "graph/arrivals.hpp"

#include <algorithm>

namespace kiln::graph {
namespace {

constexpr std::size_t bytes_between_marks = 16 << 20;  // the bus idles for a few microseconds at each
constexpr std::size_t most_pieces = 1024;

bool overlap(Arrivals::Bytes a, Arrivals::Bytes b) {
  return a.data() < b.data() + b.size() && b.data() < a.data() + a.size();
}

}  // namespace

void Arrivals::upload(std::span<std::byte> to, const void* from) {
  const cuda::Driver& driver = gpu_->driver();
  const auto is_overwritten = [&](const Piece& piece) { return overlap(piece.to, to); };
  if (pieces_.size() >= most_pieces || std::ranges::any_of(pieces_, is_overwritten)) await_all();
  if (is_idle()) {
    used_events_ = unmarked_bytes_ = 0;
    driver.stream_wait_event(stream_.get(), mark(reader_), 0);
  }
  // An event says nothing of staged pieces that are not yet on the stream, so after one, all are staged.
  const bool is_staged = !is_pinned(*gpu_, from) || (!is_idle() && pieces_.back().ticket != 0);
  for (const auto* source = static_cast<const std::byte*>(from); !to.empty();) {
    const std::span part = to.first(std::min(to.size(), bytes_between_marks));
    Piece piece{part, 0, nullptr};
    if (is_staged) {
      piece.ticket = uploader_.start(part, source, stream_.get());
    } else {
      driver.copy_to_device_async(cuda::address(part.data()), source, part.size(), stream_.get());
      unmarked_bytes_ += part.size();
      if (unmarked_bytes_ >= bytes_between_marks) piece.arrived = mark(stream_.get()), unmarked_bytes_ = 0;
    }
    pieces_.push_back(piece);
    to = to.subspan(part.size());
    source += part.size();
  }
}

void Arrivals::await(Bytes bytes) {
  const auto is_needed = [&](const Piece& piece) { return overlap(piece.to, bytes); };
  await_first(pieces_.rend() - std::find_if(pieces_.rbegin(), pieces_.rend(), is_needed));
}

void Arrivals::await_first(std::size_t count) {
  if (count == 0) return;
  const auto last = pieces_.begin() + static_cast<std::ptrdiff_t>(count) - 1;
  if (last->ticket != 0) uploader_.finish(last->ticket);
  const auto marked = std::find_if(last, pieces_.end(), [](const Piece& piece) { return piece.arrived != nullptr; });
  gpu_->driver().stream_wait_event(reader_, marked != pieces_.end() ? marked->arrived : mark(stream_.get()), 0);
  pieces_.erase(pieces_.begin(), last + 1);
}

CUevent Arrivals::mark(CUstream stream) {
  if (used_events_ == events_.size()) events_.emplace_back(gpu_, CU_EVENT_DISABLE_TIMING);
  const cuda::Event& event = events_[used_events_++];
  event.record(stream);
  return event.get();
}

}  // namespace kiln::graph
