#include "cache/config.hpp"

#include <algorithm>
#include <cmath>

#include "platform/process.hpp"
#include "platform/text.hpp"

namespace kiln::cache {
namespace {

namespace fs = std::filesystem;
using platform::anchored;

constexpr std::string_view shipped_name = "kiln-cache";

std::optional<fs::path> writable_folder(const Options& options) {
  if (options.cache_dir && !options.cache_dir->empty()) return anchored(*options.cache_dir);
  if (const auto named = platform::environment_path("KILN_CACHE_DIR")) return anchored(*named);
  if (const auto users = platform::user_cache_folder()) return anchored(*users / "kiln");
  return std::nullopt;
}

bool switch_named(const char* name, bool by_default, const Warn& warn) {
  const std::string value = platform::environment(name).value_or(by_default ? "1" : "0");
  const auto is_on = text::parse_switch(value);
  if (!is_on) warn(text::cat(name, " is '", value, "', which is neither 1 nor 0; it counts as ", by_default ? 1 : 0));
  return is_on.value_or(by_default);
}

std::vector<fs::path> readonly_folders(const Options& options, const Warn& warn) {
  std::vector<fs::path> folders;
  std::error_code error;
  const auto add = [&](const fs::path& folder) {
    if (!fs::is_directory(folder, error)) return false;
    if (std::find(folders.begin(), folders.end(), folder) == folders.end()) folders.push_back(folder);
    return true;
  };
  for (const auto& named : options.cache_readonly.value_or(platform::environment_paths("KILN_CACHE_READONLY"))) {
    if (add(anchored(named))) continue;
    warn(text::cat("the read-only cache ", named, " is skipped: ",
                   error ? error.message() : "it is not a folder (`kiln cache import` unpacks a bundle)",
                   "; check KILN_CACHE_READONLY"));
  }
  if (!switch_named("KILN_CACHE_SHIPPED", true, warn)) return folders;
  for (const auto& binary : {platform::program_path(), platform::library_path()}) {
    if (!binary) continue;
    add(binary->parent_path() / shipped_name);
    add(binary->parent_path().parent_path() / "lib" / shipped_name);
  }
  return folders;
}

std::uint64_t size_limit(const Options& options, const Warn& warn) {
  if (options.cache_max_bytes) return *options.cache_max_bytes;
  const auto named = platform::environment("KILN_CACHE_MAX_SIZE");
  if (!named) return default_max_bytes;
  if (const auto size = parse_size(*named)) return *size;
  // The default might be far below what was meant, and what is evicted is gone.
  warn(text::cat("KILN_CACHE_MAX_SIZE is '", *named, "', which is not a size such as 2G or 500M; nothing is evicted"));
  return unlimited;
}

}  // namespace

Config configure(const Options& options, Warn warn) {
  if (!warn) warn = [](std::string_view) {};
  Config config;
  config.folder = writable_folder(options);
  config.readonly = readonly_folders(options, warn);
  config.max_bytes = size_limit(options, warn);
  config.remote = text::trim(options.cache_remote.value_or(platform::environment("KILN_CACHE_REMOTE").value_or("")));
  config.shared = options.cache_shared ? *options.cache_shared : switch_named("KILN_CACHE_SHARED", false, warn);
  config.warn = std::move(warn);
  return config;
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  const std::string size = text::lower(text::trim(text));
  const auto digits = std::min(size.find_first_not_of("0123456789."), size.size());
  const auto number = text::parse_number<double>(std::string_view(size).substr(0, digits));
  std::string_view unit = text::trim(std::string_view(size).substr(digits));

  int power = 0;
  if (const auto prefix = std::string_view("kmgt").find(unit.empty() ? ' ' : unit[0]);
      prefix != std::string_view::npos) {
    power = static_cast<int>(prefix) + 1;
    unit.remove_prefix(unit.substr(1).starts_with('i') ? 2 : 1);
  }
  if (!number || !(unit.empty() || unit == "b")) return std::nullopt;
  const double bytes = std::ldexp(*number, 10 * power);
  if (bytes >= 0x1p63 || (power == 0 && bytes != std::floor(bytes))) return std::nullopt;
  return static_cast<std::uint64_t>(bytes);
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) return text::cat(bytes, " B");
  constexpr std::string_view prefixes = "KMGT";
  double scaled = static_cast<double>(bytes) / 1024;
  std::size_t prefix = 0;
  for (; scaled >= 1024 && prefix + 1 < prefixes.size(); ++prefix) scaled /= 1024;
  const auto tenths = std::llround(scaled * 10);
  return text::cat(tenths / 10, '.', tenths % 10, ' ', prefixes[prefix], "iB");
}

}  // namespace kiln::cache
