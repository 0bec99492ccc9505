#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "ggml/needs.hpp"
#include "jit/log.hpp"
#include "platform/exit.hpp"

namespace kiln::ggml {

/// Compiles in the background, on all cores, from the moment that llama.cpp asks what kiln supports: while the weights
/// load. A graph then waits only for the kernels that it launches. Safe across threads.
class Warmer {
 public:
  explicit Warmer(Device device);
  ~Warmer();
  Warmer(const Warmer&) = delete;
  Warmer& operator=(const Warmer&) = delete;

  /// Why the kernels can be had neither from a cache nor from a compiler; empty if they can.
  [[nodiscard]] std::string obstacle(const Need& need) const;

  /// Sees to it that they will be there, or returns the obstacle.
  [[nodiscard]] std::string request(const Need& need);

 private:
  void work(const std::stop_token& stop);
  void build(const std::vector<Need>& needs, const std::stop_token& stop);
  void stop_working();

  Device device_;
  jit::Log& log_;
  bool can_compile_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<Need, std::string> requested_;
  std::vector<Need> queue_;
  bool building_ = false;
  std::shared_ptr<const platform::ExitAction> at_exit_;
  std::jthread worker_;
};

}  // namespace kiln::ggml
