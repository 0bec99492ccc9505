#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/options.hpp"

namespace kiln::cache {

/// May be called from any thread that uses the store.
using Warn = std::function<void(std::string_view)>;

inline constexpr std::uint64_t default_max_bytes = std::uint64_t{2} << 30;
inline constexpr std::uint64_t unlimited = UINT64_MAX;

struct Config {
  std::optional<std::filesystem::path> folder{};  ///< the writable tier; without one, new entries stay in memory
  std::vector<std::filesystem::path> readonly{};
  std::uint64_t max_bytes = default_max_bytes;
  std::string remote{};  ///< a redis:// URL, or empty
  bool shared = false;   ///< let other users read the writable tier
  /// How long to wait for another builder of a key, who may have been suspended, before building it too.
  std::chrono::milliseconds lock_patience = std::chrono::minutes(2);
  /// How much of that passes without a word: more than a built-in kernel takes.
  std::chrono::milliseconds quiet_patience = std::chrono::seconds(8);
  /// The longest that one exchange with the remote may take.
  std::chrono::milliseconds remote_patience = std::chrono::seconds(1);
  Warn warn{};
};

/// The cache fields of `options`, else their variables, else the defaults. A folder `kiln-cache` beside the program
/// or the library joins the read-only tiers. A value that makes no sense costs a warning.
Config configure(const Options& options, Warn warn);

/// Reads "2G", "1.5 GiB", "500mb" or "4096". All units are powers of 1024.
std::optional<std::uint64_t> parse_size(std::string_view text);
/// Writes "1.5 GiB".
std::string format_size(std::uint64_t bytes);

}  // namespace kiln::cache
