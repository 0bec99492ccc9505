#include "graph/warmer.hpp"

#include <chrono>
#include <map>

#include "jit/shared.hpp"
#include "jit/warm.hpp"
#include "ops/catalogue.hpp"
#include "platform/text.hpp"

namespace kiln::graph {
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

std::string Warmer::obstacle(const jit::Problem& problem) const {
  if (can_compile_) return {};
  try {
    for (const jit::Ladder& ladder : ops::ladders_of(problem, device_.profile()))
      (void)jit::Engine::of(device_)->explain(ladder);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

std::string Warmer::request(const jit::Problem& problem) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = requested_.find(problem); known != requested_.end()) return known->second;
  if (can_compile_) {
    if (!worker_.joinable()) {
      worker_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
      platform::before_exit(at_exit_);
    }
    queue_.push_back(problem);
    changed_.notify_all();
  }
  return requested_[problem] = obstacle(problem);
}

void Warmer::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !queue_.empty(); })) {
    // A model's questions come in a burst, and one large batch keeps more cores busy than several small ones.
    changed_.wait_for(lock, stop, 20ms, [] { return false; });
    if (stop.stop_requested()) return;
    std::vector<jit::Problem> problems = std::exchange(queue_, {});
    // The products' kernels take the longest, so they start first.
    std::ranges::stable_partition(problems, [](const jit::Problem& problem) { return problem.operation == "matmul"; });
    building_ = true;
    lock.unlock();
    build(problems, stop);
    lock.lock();
    building_ = false;
    changed_.notify_all();
  }
}

void Warmer::build(const std::vector<jit::Problem>& problems, const std::stop_token& stop) {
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
    // A problem lists first what a model needs first: repacking, then ever more tokens. So the problems take turns.
    std::multimap<std::size_t, jit::Ladder> by_turn;
    for (const jit::Problem& problem : problems) {
      for (std::size_t turn = 0; jit::Ladder & ladder : ops::ladders_of(problem, profile))
        by_turn.emplace(turn++, std::move(ladder));
    }
    std::vector<jit::Ladder> ladders;
    ladders.reserve(by_turn.size());
    for (auto& [turn, ladder] : by_turn) ladders.push_back(std::move(ladder));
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

}  // namespace kiln::graph
