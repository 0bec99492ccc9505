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
  const cuda::Driver& driver = gpu_->driver();
  unsigned flags = 0;
  if (to.size() < 2 * least_piece || driver.mem_host_flags.unchecked(&flags, const_cast<void*>(from)) == CUDA_SUCCESS)
    return driver.copy_to_device_async(cuda::address(to.data()), from, to.size(), stream);

  std::unique_lock lock(mutex_);
  if (helpers_.empty()) start_helpers();
  CUcontext context = nullptr;
  driver.context_current(&context);
  job_ = {to, static_cast<const std::byte*>(from),
          std::clamp(to.size() / (helpers_.size() + 1), least_piece, most_piece), stream, context};
  changed_.notify_all();
  take_pieces(lock);
  changed_.wait(lock, [&] { return unused_.size() == stages_.size(); });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Uploader::start_helpers() {
  const int threads = std::min(platform::usable_cores(), most_threads);
  while (std::ssize(stages_) < std::ptrdiff_t{stages_of_a_thread} * threads)
    unused_.push_back(&stages_.emplace_back(gpu_));
  while (std::ssize(helpers_) + 1 < threads) {
    helpers_.emplace_back([this](const std::stop_token& stop) {
      std::unique_lock lock(mutex_);
      while (changed_.wait(lock, stop, [&] { return !job_.to.empty(); })) take_pieces(lock);
    });
  }
}

void Uploader::take_pieces(std::unique_lock<std::mutex>& lock) {
  while (!job_.to.empty()) {
    Job piece = job_;
    piece.to = piece.to.first(std::min(piece.to.size(), piece.piece_bytes));
    job_.to = job_.to.subspan(piece.to.size());
    job_.from += piece.to.size();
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
    if (failure) failure_ = failure, job_.to = {};
    unused_.push_back(stage);
  }
  if (unused_.size() == stages_.size()) changed_.notify_all();
}

void Uploader::send(const Job& piece, Stage& stage) const {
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
