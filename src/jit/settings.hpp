#pragma once

#include <filesystem>
#include <optional>

#include "kiln/options.hpp"
#include "kiln/profile.hpp"

namespace kiln::jit {

enum class Tune { off, quick, full };

/// The options, with variables and defaults filled in. The cache reads its own.
struct Settings {
  /// Throws for a value that makes no sense, naming its variable.
  explicit Settings(const Options& options);

  std::optional<std::filesystem::path> nvrtc;
  std::optional<std::filesystem::path> record;
  std::optional<Profile> target;
  std::optional<int> smpbo;
  bool compile;
  bool pdl;
  Precision precision;
  LogLevel log_level;
  Tune tune;
};

}  // namespace kiln::jit
