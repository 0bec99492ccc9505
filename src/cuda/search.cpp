#include "cuda/search.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "kiln/error.hpp"
#include "platform/file.hpp"
#include "platform/library.hpp"
#include "platform/process.hpp"

namespace kiln::cuda {
namespace {

/// In descending order of name. A folder that cannot be read has none.
std::vector<Path> children(const Path& folder, std::string_view prefix = {}) {
  std::vector<std::string> names;
  try {
    names = platform::list_folder(folder);
  } catch (const Error&) {
    return {};
  }
  std::erase_if(names, [&](const std::string& name) { return !name.starts_with(prefix); });
  std::sort(names.rbegin(), names.rend());
  std::vector<Path> paths;
  paths.reserve(names.size());
  for (const std::string& name : names) paths.push_back(folder / name);
  return paths;
}

void extend(std::vector<Path>& paths, const std::vector<Path>& more) {
  paths.insert(paths.end(), more.begin(), more.end());
}

}  // namespace

std::vector<Path> folders_below(const Path& root) {
  std::vector<Path> folders{root / "lib64", root / "lib"};
  for (const Path& target : children(root / "targets")) folders.push_back(target / "lib");
  for (const Path& python : children(root / "lib", "python")) {
    for (const Path& package : children(python / "site-packages/nvidia")) folders.push_back(package / "lib");
  }
  return folders;
}

std::vector<Path> library_folders() {
  std::vector<Path> folders;
  for (const std::optional<Path>& own : {platform::program_path(), platform::library_path()}) {
    if (!own) continue;
    folders.push_back(own->parent_path());
    const Path prefix = own->parent_path().parent_path();
    extend(folders, folders_below(prefix));
    folders.push_back(prefix / "lib/kiln-nvrtc");  // a package's own, which the system's loader must not see
  }
  extend(folders, platform::loader_folders());
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"}) {
    if (const auto root = platform::environment(variable)) extend(folders, folders_below(*root));
  }
  for (const char* parent : {"/usr/local", "/opt"}) {
    for (const Path& root : children(parent, "cuda")) extend(folders, folders_below(root));
  }
  std::erase_if(folders, [](const Path& folder) { return folder.is_relative(); });
  return folders;
}

std::vector<Path> find_libraries(std::span<const Path> folders, std::string_view prefix) {
  std::set<std::string> seen;
  const auto resolve_if_new = [&](const Path& path) -> std::optional<Path> {
    std::error_code error;
    Path real = std::filesystem::canonical(path, error);
    if (error || !seen.insert(real.native()).second) return std::nullopt;
    return real;
  };

  std::vector<Path> files;
  for (const Path& folder : folders) {
    if (!resolve_if_new(folder)) continue;
    for (const Path& file : children(folder, prefix)) {
      if (file.filename().native().find_first_not_of(".0123456789", prefix.size()) != std::string::npos) continue;
      const auto real = resolve_if_new(file);
      if (real && real->parent_path().filename() != "stubs") files.push_back(*real);
    }
  }
  return files;
}

std::vector<Path> toolkit_include_dirs(const Path& nvrtc) {
  const Path root = nvrtc.parent_path().parent_path();
  const Path above = root.parent_path();
  std::error_code ignored;
  // A toolkit or conda; NVIDIA's Python packages before CUDA 13; Debian.
  for (const Path& folder : {root / "include", above / "cuda_runtime/include", above / "include"}) {
    if (exists(folder / "cuda_fp16.h", ignored)) {
      return {folder, folder / "cccl", above / "cuda_cccl/include", above / "cuda_nvcc/include"};
    }
  }
  return {};
}

bool load_siblings(const Path& file, std::string_view prefix) {
  const Path folder = file.parent_path();
  bool loaded = false;
  for (const Path& sibling : find_libraries({&folder, 1}, prefix))
    loaded |= static_cast<bool>(platform::Library(sibling));
  return loaded;
}

}  // namespace kiln::cuda
