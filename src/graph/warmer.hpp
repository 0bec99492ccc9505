#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "jit/ladder.hpp"
#include "jit/log.hpp"
#include "jit/warm_plan.hpp"
#include "kiln/runtime.hpp"
#include "platform/exit.hpp"

namespace kiln::graph {

/// Who needs the cores that the background compiles run on.
struct Cores {
  int all = 1;
  int taken = 0;              ///< by threads that compile what a graph waits for
  bool host_is_busy = false;  ///< it has just run a graph

  /// How many compiles may run at once. A low priority does not protect a busy host: its threads spin at barriers, so
  /// all of them lose the time slice that one loses.
  [[nodiscard]] int for_background(bool is_first_turn) const;
};

/// Compiles in the background, on all cores, from the moment that the host asks what kiln supports: while the weights
/// load. A graph then waits only for the kernels that it launches. Safe across threads.
class Warmer {
 public:
  explicit Warmer(Device device);
  ~Warmer();
  Warmer(const Warmer&) = delete;
  Warmer& operator=(const Warmer&) = delete;

  /// Why the kernels can be had neither from a cache nor from a compiler; empty if they can.
  [[nodiscard]] std::string obstacle(const jit::Problem& problem) const;

  /// Sees to it that they will be there, or returns the obstacle.
  [[nodiscard]] std::string request(const jit::Problem& problem);

  /// For a thread that compiles what a graph waits for. While the result lives, jobs after the first turn have
  /// one core less.
  [[nodiscard]] std::shared_ptr<void> take_core();

  /// Whether some compile has yet to begin.
  [[nodiscard]] bool is_behind();

  /// The host counts as busy for a while after this.
  void note_graph() { last_graph_ = Clock::now(); }

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Clock = std::chrono::steady_clock;

  void add_workers(std::size_t wanted);
  [[nodiscard]] bool has_work() const;
  void work();
  void plan(Lock& lock);
  void build_next(Lock& lock);
  void stop_working();

  Device device_;
  jit::Log& log_;
  bool can_compile_;
  std::size_t cores_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<jit::Problem, std::string> requested_;
  std::vector<jit::Problem> unplanned_;
  jit::WarmPlan plan_{false};  ///< the planning worker's alone
  /// By their turn, so that a late problem does not wait for the ends of the others.
  std::multimap<std::size_t, jit::WarmPlan::Job> jobs_;
  bool is_planning_ = false, has_stopped_ = false;
  int busy_workers_ = 0, taken_cores_ = 0;
  std::atomic<Clock::time_point> last_graph_{Clock::time_point::min()};
  std::shared_ptr<const platform::ExitAction> at_exit_;
  std::vector<std::jthread> workers_;
};

}  // namespace kiln::graph
