#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kiln::platform {

/// Empty if it is not set.
std::string raw_environment(const char* name);

/// A variable's value, trimmed. One that is blank counts as not set.
std::optional<std::string> environment(const char* name);

/// The same as a path.
std::optional<std::filesystem::path> environment_path(const char* name);

/// The items of a variable like PATH.
std::vector<std::filesystem::path> environment_paths(const char* name);

/// Absolute, since the host may change its working folder. No shell expands the "~" of a Dockerfile or a unit file.
std::filesystem::path anchored(std::filesystem::path path);

std::optional<std::filesystem::path> home_folder();

/// $XDG_CACHE_HOME, else $HOME/.cache; on Windows, %LOCALAPPDATA%.
std::optional<std::filesystem::path> user_cache_folder();

std::optional<std::filesystem::path> program_path();

/// The file that holds this code: the shared library, or the program if it was linked in.
std::optional<std::filesystem::path> library_path();

/// Keeps that file in memory when its host unloads it, since its threads go on.
void keep_loaded();

/// A text of the calling thread's own, which ends with that thread.
std::string& thread_text();

/// For main(): its arguments in UTF-8. On Windows it also makes the console show that.
std::vector<std::string> start_program(int count, const char* const* words);

}  // namespace kiln::platform
