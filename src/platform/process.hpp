#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kiln::platform {

/// A variable's value, trimmed. One that is blank counts as not set.
std::optional<std::string> environment(const char* name);

/// The items of a variable like PATH.
std::vector<std::filesystem::path> environment_paths(const char* name);

/// Absolute, since the host may change its working folder. No shell expands the "~" of a Dockerfile or a unit file.
std::filesystem::path anchored(std::filesystem::path path);

/// $XDG_CACHE_HOME, else $HOME/.cache.
std::optional<std::filesystem::path> user_cache_folder();

std::optional<std::filesystem::path> program_path();

/// The file that holds this code: the shared library, or the program if it was linked in.
std::optional<std::filesystem::path> library_path();

}  // namespace kiln::platform
