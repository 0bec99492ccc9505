// Where CUDA's libraries are installed.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace kiln::cuda {

using Path = std::filesystem::path;

/// Where a toolkit, a conda environment or a Python environment at `root` keeps its libraries.
std::vector<Path> folders_below(const Path& root);

/// Beside the program and the library, the loader's path, CUDA_HOME and CUDA_PATH, the usual toolkit folders, and
/// the active conda and Python environments. Never a relative path: the working directory may be a stranger's.
std::vector<Path> library_folders();

/// Each distinct file named `prefix` ("libnvrtc.so") or that and a version, with links followed. Stubs are left out.
std::vector<Path> find_libraries(std::span<const Path> folders, std::string_view prefix);

/// The toolkit's headers that were installed with this NVRTC, if any were.
std::vector<Path> toolkit_include_dirs(const Path& nvrtc);

/// Loads such libraries beside `file`. NVRTC and cuBLAS ask for their companions by name, and some builds do not
/// look in their own folder. Returns whether there was one.
bool load_siblings(const Path& file, std::string_view prefix);

}  // namespace kiln::cuda
