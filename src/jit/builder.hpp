#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

#include "cache/store.hpp"
#include "jit/code.hpp"
#include "jit/compilers.hpp"
#include "jit/log.hpp"
#include "jit/request.hpp"

namespace kiln::jit {

using CodePtr = std::shared_ptr<const Code>;

/// Picks the entry that this compiler made for this target.
cache::Rank only(const target::Target& target, int compiler);

/// Gets the code of a request from memory, the cache or a compiler. Safe across threads.
class Builder {
 public:
  struct Built {
    CodePtr code;
    bool compiled = false;  ///< by this very call
  };

  enum class Urgency { now, background };

  Builder(cache::Store& store, Log& log) : store_(store), log_(log) {}

  /// The fittest, then newest, code that the destination loads, or null. A `compiler` of 0 is any version.
  CodePtr find(const Request& request, const target::Destination& destination, int compiler);

  /// One compile for a key, however many threads and processes ask. Background work does not begin while something
  /// is needed now.
  Built build(const Request& request, const Assignment& assignment, Urgency urgency);

  /// From now on find() has this code without the cache.
  void keep(const cache::Key& key, const CodePtr& code);

  /// How often NVRTC has been run.
  [[nodiscard]] std::size_t compiles() const { return compiles_; }

 private:
  class Turn;

  cache::Store& store_;
  Log& log_;
  std::atomic<std::size_t> compiles_ = 0;
  std::mutex mutex_;
  std::multimap<cache::Key, CodePtr> kept_;
  std::condition_variable calm_;
  int urgent_builds_ = 0;
};

}  // namespace kiln::jit
