#include "graph/transfers.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

namespace kiln::graph {
namespace {

/// Room for as many whole rows as are worth one copy.
std::vector<std::byte> piece_for(Range all, std::size_t row_bytes) {
  constexpr std::size_t piece_bytes = 16 << 20;
  return std::vector<std::byte>(std::min(all.size(), std::max<std::size_t>(piece_bytes / row_bytes, 1) * row_bytes));
}

}  // namespace

void Transfers::write(Range to, const void* from) {
  const bool small = to.size() <= most_staged;
  if (small) {
    if (staged_ + to.size() > staging_bytes) wait();
    from = std::memcpy(staging_.data() + staged_, from, to.size());
    staged_ += gpu::round_up<std::size_t>(to.size(), 256);
  }
  uploader_.upload(to, from, stream_.get());
  unsettled_ |= !small;
}

void Transfers::gather(Range to, const std::byte* from, std::size_t row_bytes, std::size_t stride) {
  std::vector<std::byte> piece = piece_for(to, row_bytes);
  while (!to.empty()) {
    const Range part = to.first(std::min(to.size(), piece.size()));
    for (std::size_t at = 0; at < part.size(); at += row_bytes, from += stride)
      std::memcpy(&piece[at], from, row_bytes);
    write(part, piece.data());
    to = to.subspan(part.size());
  }
}

void Transfers::read(void* to, Range from) {
  gpu_->driver().copy_to_host_async(to, cuda::address(from.data()), from.size(), stream_.get());
  unsettled_ = true;
}

void Transfers::scatter(std::byte* to, Range from, std::size_t row_bytes, std::size_t stride) {
  if (from.size() == row_bytes || stride == row_bytes) return read(to, from);
  std::vector<std::byte> piece = piece_for(from, row_bytes);
  while (!from.empty()) {
    const Range part = from.first(std::min(from.size(), piece.size()));
    read(piece.data(), part);
    wait();
    for (std::size_t at = 0; at < part.size(); at += row_bytes, to += stride) std::memcpy(to, &piece[at], row_bytes);
    from = from.subspan(part.size());
  }
}

void Transfers::copy(Range to, const std::byte* from) {
  gpu_->driver().copy_on_device_async(cuda::address(to.data()), cuda::address(from), to.size(), stream_.get());
  unsettled_ = true;
}

void Transfers::fill(Range range, unsigned char value) {
  gpu_->driver().memset8_async(cuda::address(range.data()), value, range.size(), stream_.get());
  unsettled_ = true;
}

void Transfers::settle() {
  if (unsettled_) wait();
}

void Transfers::finish() {
  if (staged_ > 0 || unsettled_) wait();
}

void Transfers::put_before(CUstream stream) {
  if (staged_ == 0 && !unsettled_) return;
  sent_.record(stream_.get());
  gpu_->driver().stream_wait_event(stream, sent_.get(), 0);
}

void Transfers::wait() {
  gpu_->driver().stream_synchronize(stream_.get());
  staged_ = 0;
  unsettled_ = false;
}

}  // namespace kiln::graph
