#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "kiln/options.hpp"

namespace kiln::jit {

/// Calls the sink from one thread at a time.
class Log {
 public:
  using Sink = std::function<void(LogLevel, std::string_view)>;

  /// Without a sink, messages go to standard error.
  Log(LogLevel level, Sink sink);

  void write(LogLevel level, std::string_view text);

  /// Says nothing if this text has been said before.
  void once(LogLevel level, const std::string& text) { once(level, text, text); }

  /// Says nothing if anything has been said on this topic before.
  void once(LogLevel level, const std::string& text, const std::string& topic);

 private:
  LogLevel level_;
  Sink sink_;
  std::recursive_mutex mutex_;
  std::set<std::string> said_;
};

}  // namespace kiln::jit
