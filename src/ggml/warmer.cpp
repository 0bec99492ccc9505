#include "ggml/warmer.hpp"

#include <chrono>

#include "jit/shared.hpp"
#include "jit/warm.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

using namespace std::chrono_literals;
using text::cat;

bool has_compiler(jit::Engine& engine) {
  jit::Shared& shared = engine.shared();
  return shared.settings.compile && shared.compilers.assign(engine.selector().situation().destination()).has_value();
}

}  // namespace

Warmer::Warmer(Device device)
    : device_(std::move(device)),
      log_(jit::Engine::of(device_)->shared().log),
      can_compile_(has_compiler(*jit::Engine::of(device_))),
      at_exit_(std::make_shared<platform::ExitAction>([this] { stop_working(); })) {
  // Backends are loaded on the main thread, where this is surest. A model may be loaded on any.
  platform::before_exit(at_exit_);
}

Warmer::~Warmer() = default;

std::string Warmer::obstacle(const Need& need) const {
  if (can_compile_) return {};
  try {
    for (const jit::Ladder& ladder : ladders_of(need, device_.profile()))
      (void)jit::Engine::of(device_)->explain(ladder);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

std::string Warmer::request(const Need& need) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = requested_.find(need); known != requested_.end()) return known->second;
  if (can_compile_) {
    if (!worker_.joinable()) {
      worker_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
      platform::before_exit(at_exit_);
    }
    queue_.push_back(need);
    changed_.notify_all();
  }
  return requested_[need] = obstacle(need);
}

void Warmer::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !queue_.empty(); })) {
    // A model's questions come in a burst, and one large batch keeps more cores busy than several small ones.
    changed_.wait_for(lock, stop, 20ms, [] { return false; });
    if (stop.stop_requested()) return;
    std::vector<Need> needs = std::exchange(queue_, {});
    std::ranges::sort(needs);
    building_ = true;
    lock.unlock();
    build(needs, stop);
    lock.lock();
    building_ = false;
    changed_.notify_all();
  }
}

void Warmer::build(const std::vector<Need>& needs, const std::stop_token& stop) {
  const auto start = std::chrono::steady_clock::now();
  const auto report = [&](const WarmProgress& progress) {
    if (progress.kernel.empty() && progress.done < progress.total) {
      log_.once(LogLevel::warn, cat("compiling kernels for the ", device_.profile().name,
                                    " in the background; later runs find them in the cache"));
    }
    // Again and again, since NVRTC makes static objects while it compiles, and crashes if they die under it.
    if (!progress.kernel.empty()) platform::before_exit(at_exit_);
  };
  const auto catalogue = [&](const Profile& profile) {
    std::vector<jit::Ladder> ladders;
    for (const Need& need : needs) std::ranges::move(ladders_of(need, profile), std::back_inserter(ladders));
    return ladders;
  };
  try {
    const WarmResult result = jit::warm({.devices = {device_}, .progress = report}, catalogue, stop);
    if (result.compiled == 0 || stop.stop_requested()) return;
    const auto milliseconds = (std::chrono::steady_clock::now() - start) / 1ms;
    log_.write(LogLevel::info, cat("compiled ", result.compiled, " kernels in ", milliseconds, " ms"));
  } catch (const std::exception& error) {
    log_.once(LogLevel::warn, cat("compiling in the background failed: ", error.what()));
  }
}

void Warmer::stop_working() {
  if (!worker_.request_stop()) return;
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, 30s, [&] { return !building_; });
}

}  // namespace kiln::ggml
