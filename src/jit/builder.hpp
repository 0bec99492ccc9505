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
#include "jit/workspace.hpp"

namespace kiln::jit {

using CodePtr = std::shared_ptr<const Code>;

/// Gets the code of a request from memory, the cache or a compiler. Safe across threads.
class Builder {
 public:
  struct Built {
    CodePtr code;
    bool compiled = false;  ///< by this very call
  };

  enum class Urgency { now, background };

  Builder(cache::Store& store, Compilers& compilers, Log& log) : store_(store), compilers_(compilers), log_(log) {}

  /// Which of a key's entries will do.
  struct Wish {
    target::Destination destination;
    int compiler = 0;  ///< 0 is any version
    bool only_ptx = false;
  };

  /// The fittest, then newest, code that the destination loads, or null. It may be that of a compile with several
  /// entries.
  CodePtr find(const Request& request, const Wish& wish);

  /// The same among the code for older GPUs.
  CodePtr find_for_older_gpu(const Request& request, const Wish& wish);

  /// Why the request's cached code is out of date, if it is.
  std::string why_stale(const Request& request);

  /// Whether a later process would find this code.
  bool is_stored(const Code& code);

  /// One compile for a key, however many threads and processes ask. While something is needed now, background work
  /// begins only if all builds together then leave one of its `threads` unused.
  Built build(const Request& request, const Assignment& assignment, Urgency urgency, std::size_t threads = 1);

  /// From now on find() has this code without the cache.
  void keep(const cache::Key& key, const CodePtr& code);

  /// How often NVRTC has been run.
  [[nodiscard]] std::size_t compiles() const { return compiles_; }

 private:
  class Turn;

  std::string changed_since(const CodeInfo& info, const Request& request);
  void link_entries(const Request& request, const Code& code);

  cache::Store& store_;
  Compilers& compilers_;
  Workspace workspace_;
  Log& log_;
  std::atomic<std::size_t> compiles_ = 0;
  std::mutex mutex_;
  std::multimap<cache::Key, CodePtr> kept_;
  std::condition_variable calm_;
  std::size_t builds_ = 0, urgent_builds_ = 0;
};

}  // namespace kiln::jit
