#pragma once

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

 private:
  using Lock = std::unique_lock<std::mutex>;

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
  std::shared_ptr<const platform::ExitAction> at_exit_;
  std::vector<std::jthread> workers_;
};

}  // namespace kiln::graph
