#include "jit/settings.hpp"

#include <array>
#include <climits>

#include "cache/config.hpp"
#include "platform/file.hpp"
#include "platform/process.hpp"
#include "platform/text.hpp"

namespace kiln {
namespace {

using text::cat;

constexpr std::array<std::string_view, 3> precisions{"f16", "int8", "fp4"};
constexpr std::array<std::string_view, 4> log_levels{"error", "warn", "info", "debug"};

template <class Enum, std::size_t Count>
Enum parse_name(std::string_view text, const std::array<std::string_view, Count>& names, std::string_view what) {
  const auto found = std::ranges::find(names, text::lower(text::trim(text)));
  if (found == names.end()) {
    throw Error(ErrorCode::invalid_argument, cat("unknown ", what, " '", text, "'; use ", text::join(names, ", ")));
  }
  return static_cast<Enum>(found - names.begin());
}

LogLevel parse_log_level(std::string_view text) {
  return text::lower(text) == "warning" ? LogLevel::warn : parse_name<LogLevel>(text, log_levels, "log level");
}

bool parse_switch(std::string_view text) {
  if (const auto value = text::parse_switch(text)) return *value;
  if (text::lower(text) == "auto") return true;
  throw Error(ErrorCode::invalid_argument, cat("'", text, "' is neither on (1, auto) nor off (0, never)"));
}

jit::Tune parse_tune(std::string_view text) {
  if (const auto on = text::parse_switch(text)) return *on ? jit::Tune::quick : jit::Tune::off;
  return parse_name<jit::Tune>(text, std::array<std::string_view, 3>{"off", "quick", "full"}, "way to tune");
}

int parse_bytes(std::string_view text) {
  const auto bytes = cache::parse_size(text);
  if (!bytes || *bytes > INT_MAX) {
    throw Error(ErrorCode::invalid_argument, cat("'", text, "' is not a size such as 28672 or 28K"));
  }
  return static_cast<int>(*bytes);
}

std::string parse_target_name(std::string_view text) {
  if (parse_targets(text).size() != 1) throw Error(ErrorCode::invalid_argument, cat("'", text, "' is not one target"));
  return std::string(text);
}

std::filesystem::path parse_path(std::string_view text) { return platform::path_of(text); }

template <class T>
std::optional<T> setting(const std::optional<T>& field, const char* variable, T (*parse)(std::string_view)) {
  if (field) return field;
  const auto value = platform::environment(variable);
  if (!value) return std::nullopt;
  try {
    return parse(*value);
  } catch (const Error& error) {
    throw Error(error.code(), cat(variable, ": ", error.what()));
  }
}

}  // namespace

std::string_view name(Precision precision) { return precisions.at(static_cast<std::size_t>(precision)); }

Precision parse_precision(std::string_view text) { return parse_name<Precision>(text, precisions, "precision class"); }

jit::Settings::Settings(const Options& options)
    : nvrtc(setting(options.nvrtc, "KILN_NVRTC", parse_path)),
      record(setting(options.record, "KILN_RECORD", parse_path)),
      smpbo(setting(options.smpbo, "KILN_SMPBO", parse_bytes)),
      compile(setting(options.compile, "KILN_COMPILE", parse_switch).value_or(true)),
      pdl(setting(options.pdl, "KILN_PDL", parse_switch).value_or(true)),
      precision(setting(options.precision, "KILN_PRECISION", parse_precision).value_or(Precision::int8)),
      log_level(setting(options.log_level, "KILN_LOG", parse_log_level).value_or(LogLevel::warn)),
      tune(setting<Tune>({}, "KILN_TUNE", parse_tune).value_or(Tune::quick)) {
  // An empty field switches its variable off.
  for (auto* path : {&nvrtc, &record}) {
    if (*path) *path = (*path)->empty() ? std::nullopt : std::optional(platform::anchored(**path));
  }
  if (const auto named = setting(options.target, "KILN_TARGET", parse_target_name); named && !named->empty()) {
    target = parse_targets(parse_target_name(*named)).front();
  }
  if (smpbo && *smpbo < 0) throw Error(ErrorCode::invalid_argument, cat("smpbo cannot be ", *smpbo, " bytes"));
}

}  // namespace kiln
