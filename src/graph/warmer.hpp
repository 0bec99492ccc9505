#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "jit/ladder.hpp"
#include "jit/log.hpp"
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

 private:
  void work(const std::stop_token& stop);
  void build(const std::vector<jit::Problem>& problems, const std::stop_token& stop);
  void stop_working();

  Device device_;
  jit::Log& log_;
  bool can_compile_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<jit::Problem, std::string> requested_;
  std::vector<jit::Problem> queue_;
  bool building_ = false;
  std::shared_ptr<const platform::ExitAction> at_exit_;
  std::jthread worker_;
};

}  // namespace kiln::graph
