#include "graph/uploader.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "platform/cores.hpp"

namespace kiln::graph {
namespace {

constexpr std::size_t least_piece = 256 << 10, most_piece = 2 << 20;
constexpr int most_threads = 8, stages_of_a_thread = 2;

}  // namespace

Uploader::Stage::Stage(const cuda::GpuPtr& gpu) : memory(gpu, most_piece), sent(gpu, CU_EVENT_DISABLE_TIMING) {}

void Uploader::upload(std::span<std::byte> to, const void* from, CUstream stream) {
  if (to.size() < 2 * least_piece || is_pinned(*gpu_, from))
    return gpu_->driver().copy_to_device_async(cuda::address(to.data()), from, to.size(), stream);
  finish(start(to, from, stream));
}

Uploader::Ticket Uploader::start(std::span<std::byte> to, const void* from, CUstream stream) {
  CUcontext context = nullptr;
  gpu_->driver().context_current(&context);
  const std::scoped_lock lock(mutex_);
  if (helpers_.empty()) start_helpers();
  // Small pieces give each thread some work. If all have some, large ones take fewer calls of the driver.
  const std::size_t threads = helpers_.size() + 1;
  const std::size_t piece_bytes =
      unsent_.size() >= threads ? most_piece : std::clamp(to.size() / threads, least_piece, most_piece);
  ++last_ticket_;
  for (std::size_t at = 0; at < to.size(); at += piece_bytes) {
    queue_.push_back({last_ticket_, to.subspan(at, std::min(piece_bytes, to.size() - at)),
                      static_cast<const std::byte*>(from) + at, stream, context});
    unsent_.insert(last_ticket_);
  }
  queued_.notify_all();
  return last_ticket_;
}

void Uploader::finish(Ticket ticket) {
  std::unique_lock lock(mutex_);
  while (!queue_.empty() && queue_.front().ticket <= ticket) take_piece(lock);
  sent_.wait(lock, [&] { return unsent_.empty() || *unsent_.begin() > ticket; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Uploader::start_helpers() {
  const int threads = std::min(platform::usable_cores(), most_threads);
  while (std::ssize(stages_) < std::ptrdiff_t{stages_of_a_thread} * threads)
    unused_.push_back(&stages_.emplace_back(gpu_));
  while (std::ssize(helpers_) + 1 < threads) {
    helpers_.emplace_back([this](const std::stop_token& stop) {
      std::unique_lock lock(mutex_);
      while (queued_.wait(lock, stop, [&] { return !queue_.empty(); })) take_piece(lock);
    });
  }
}

void Uploader::take_piece(std::unique_lock<std::mutex>& lock) {
  const Piece piece = queue_.front();
  queue_.pop_front();
  Stage* stage = unused_.front();
  unused_.pop_front();
  lock.unlock();
  std::exception_ptr failure;
  try {
    send(piece, *stage);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  lock.lock();
  if (failure) failure_ = failure;
  unused_.push_back(stage);
  unsent_.erase(unsent_.find(piece.ticket));
  sent_.notify_one();
}

void Uploader::send(const Piece& piece, Stage& stage) const {
  const cuda::Driver& driver = gpu_->driver();
  CUcontext current = nullptr;
  driver.context_current(&current);
  if (current != piece.context) driver.context_push(piece.context);  // a helper keeps it
  driver.event_synchronize(stage.sent.get());
  std::memcpy(stage.memory.data(), piece.from, piece.to.size());
  driver.copy_to_device_async(cuda::address(piece.to.data()), stage.memory.data(), piece.to.size(), piece.stream);
  stage.sent.record(piece.stream);
}

}  // namespace kiln::graph
