#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/error.hpp"

namespace kiln {

enum class LogLevel { error, warn, info, debug };

/// How coarsely a kernel may round activations, finest first.
enum class Precision { f16, int8, fp4 };

KILN_API std::string_view name(Precision precision);
KILN_API Precision parse_precision(std::string_view text);

/// A field that is not set takes the variable named beside it, then the default.
struct Options {
  std::optional<std::filesystem::path> cache_dir{};                    ///< KILN_CACHE_DIR
  std::optional<std::vector<std::filesystem::path>> cache_readonly{};  ///< KILN_CACHE_READONLY
  std::optional<std::uint64_t> cache_max_bytes{};                      ///< KILN_CACHE_MAX_SIZE
  std::optional<std::string> cache_remote{};                           ///< KILN_CACHE_REMOTE
  std::optional<bool> cache_shared{};                                  ///< KILN_CACHE_SHARED
  std::optional<std::filesystem::path> nvrtc{};                        ///< KILN_NVRTC
  std::optional<bool> compile{};                                       ///< KILN_COMPILE; false is `never`
  std::optional<Precision> precision{};                                ///< KILN_PRECISION; default int8
  std::optional<std::filesystem::path> record{};                       ///< KILN_RECORD
  std::optional<std::string> target{};                                 ///< KILN_TARGET
  std::optional<int> smpbo{};                                          ///< KILN_SMPBO
  std::optional<bool> pdl{};                                           ///< KILN_PDL; default on
  std::optional<LogLevel> log_level{};                                 ///< KILN_LOG; default warn
  std::function<void(LogLevel, std::string_view)> log{};               ///< must not call kiln; default: stderr
};

}  // namespace kiln
