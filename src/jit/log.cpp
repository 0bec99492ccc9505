#include "jit/log.hpp"

#include <cstdio>

#include "platform/text.hpp"

namespace kiln::jit {
namespace {

void to_standard_error(LogLevel level, std::string_view text) {
  const char* label = level == LogLevel::error ? "error: " : level == LogLevel::warn ? "warning: " : "";
  std::fputs(text::cat("kiln: ", label, text, '\n').c_str(), stderr);
}

}  // namespace

Log::Log(LogLevel level, Sink sink) : level_(level), sink_(sink ? std::move(sink) : Sink(to_standard_error)) {}

void Log::write(LogLevel level, std::string_view text) {
  if (level > level_) return;
  const std::scoped_lock lock(mutex_);
  sink_(level, text);
}

void Log::once(LogLevel level, const std::string& text, const std::string& topic) {
  if (level > level_) return;
  const std::scoped_lock lock(mutex_);
  if (said_.insert(topic).second) sink_(level, text);
}

}  // namespace kiln::jit
