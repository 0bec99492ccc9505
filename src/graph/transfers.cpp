#include "graph/transfers.hpp"

#include <cstring>

namespace kiln::graph {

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

void Transfers::read(void* to, Range from) {
  gpu_->driver().copy_to_host_async(to, cuda::address(from.data()), from.size(), stream_.get());
  unsettled_ = true;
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

void Transfers::wait() {
  gpu_->driver().stream_synchronize(stream_.get());
  staged_ = 0;
  unsettled_ = false;
}

}  // namespace kiln::graph
