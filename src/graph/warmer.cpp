#include "graph/warmer.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

#include "jit/shared.hpp"
#include "ops/catalogue.hpp"
#include "platform/cores.hpp"
#include "platform/guest.hpp"
#include "platform/text.hpp"

namespace kiln::graph {
namespace {

using namespace std::chrono_literals;
using text::cat;

constexpr auto busy_after_graph = 1s;

bool has_compiler(jit::Engine& engine) {
  jit::Shared& shared = engine.shared();
  return shared.settings.compile && shared.compilers.assign(engine.selector().situation().destination()).has_value();
}

}  // namespace

int Cores::for_background(bool is_first_turn) const {
  constexpr int share_beside_host = 8;
  if (host_is_busy && taken == 0) return std::max(all / share_beside_host, 1);
  return is_first_turn ? all : all - taken;
}

Warmer::Warmer(Device device)
    : device_(std::move(device)),
      log_(jit::Engine::of(device_)->shared().log),
      can_compile_(has_compiler(*jit::Engine::of(device_))),
      cores_(platform::usable_cores()),
      at_exit_(std::make_shared<platform::ExitAction>([this] { stop_working(); })) {
  // Backends are loaded on the main thread, where this is surest. A model may be loaded on any.
  platform::before_exit(at_exit_);
}

Warmer::~Warmer() {
  const std::scoped_lock lock(mutex_);
  has_stopped_ = true;
  changed_.notify_all();
}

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
    if (workers_.empty()) platform::before_exit(at_exit_);
    add_workers(busy_workers_ + 1);
    unplanned_.push_back(problem);
    changed_.notify_one();
  }
  return requested_[problem] = obstacle(problem);
}

void Warmer::add_workers(std::size_t wanted) try {
  while (!has_stopped_ && workers_.size() < std::min(wanted, cores_)) workers_.emplace_back([this] { work(); });
} catch (const std::system_error&) {
  // Ignored: the system allows no more threads. What no worker builds, a graph builds when it needs it.
}

std::shared_ptr<void> Warmer::take_core() {
  const std::scoped_lock lock(mutex_);
  ++taken_cores_;
  return {nullptr, [this](void* /*nothing*/) {
            const std::scoped_lock again(mutex_);
            --taken_cores_;
            changed_.notify_all();
          }};
}

bool Warmer::is_behind() {
  const std::scoped_lock lock(mutex_);
  return is_planning_ || !unplanned_.empty() || !jobs_.empty();
}

bool Warmer::has_work() const {
  const Cores cores{static_cast<int>(cores_), taken_cores_, Clock::now() < last_graph_.load() + busy_after_graph};
  const bool has_job = !jobs_.empty() && busy_workers_ < cores.for_background(jobs_.contains(0));
  return !is_planning_ && (!unplanned_.empty() || has_job);
}

void Warmer::work() {
  platform::lower_thread_priority();
  Lock lock(mutex_);
  while (true) {
    while (!has_stopped_ && !has_work()) {
      if (jobs_.empty()) {
        changed_.wait(lock);
      } else {
        changed_.wait_for(lock, busy_after_graph);  // nobody says when the host has become idle
      }
    }
    if (has_stopped_) return;
    ++busy_workers_;
    try {
      unplanned_.empty() ? build_next(lock) : plan(lock);
    } catch (const std::exception& error) {
      log_.once(LogLevel::warn, cat("compiling in the background failed: ", error.what()));
      if (!lock.owns_lock()) lock.lock();
    }
    --busy_workers_;
    changed_.notify_all();
  }
}

void Warmer::plan(Lock& lock) {
  is_planning_ = true;
  const std::shared_ptr<void> ending(nullptr, [&](void* /*nothing*/) {
    if (!lock.owns_lock()) lock.lock();
    is_planning_ = false;
  });
  // A model's questions come in a burst, and the first of them should not take every core.
  changed_.wait_for(lock, 20ms, [&] { return has_stopped_; });
  std::vector<jit::Problem> problems = std::exchange(unplanned_, {});
  if (has_stopped_) return;
  lock.unlock();
  // The products' kernels take the longest, so they start first.
  std::ranges::stable_partition(problems,
                                [](const jit::Problem& problem) { return problem.operation.ends_with("matmul"); });
  std::map<std::size_t, std::vector<jit::Ladder>> by_turn;
  for (const jit::Problem& problem : problems) {
    for (std::size_t place = 0; jit::Ladder & ladder : ops::ladders_of(problem, device_.profile())) {
      const std::size_t turn = ladder.turn.value_or(place);
      by_turn[turn].push_back(std::move(ladder));
      ++place;
    }
  }
  std::multimap<std::size_t, jit::WarmPlan::Job> jobs;
  for (const auto& turn : by_turn) {
    plan_.add(*jit::Engine::of(device_), [&](const Profile& /*profile*/) { return turn.second; });
    for (jit::WarmPlan::Job& job : std::exchange(plan_.jobs, {})) jobs.emplace(turn.first, std::move(job));
  }
  if (jobs.empty()) return;
  log_.once(LogLevel::warn, cat("compiling kernels for the ", device_.profile().name,
                                " in the background; later runs find them in the cache"));
  lock.lock();
  jobs_.merge(jobs);
  add_workers(busy_workers_ - 1 + jobs_.size());
}

void Warmer::build_next(Lock& lock) {
  const auto next = jobs_.extract(jobs_.begin());
  lock.unlock();
  (void)next.mapped().build(cores_);
  // Again and again, since NVRTC makes static objects while it compiles, and crashes if they die under it.
  platform::before_exit(at_exit_);
  lock.lock();
}

void Warmer::stop_working() {
  Lock lock(mutex_);
  if (std::exchange(has_stopped_, true)) return;
  changed_.notify_all();
  changed_.wait_for(lock, 30s, [&] { return busy_workers_ == 0; });
}

}  // namespace kiln::graph
