#include "cuda/search.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "cuda/names.hpp"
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
  for (const std::string& name : names) paths.push_back(folder / platform::path_of(name));
  return paths;
}

void extend(std::vector<Path>& paths, const std::vector<Path>& more) {
  paths.insert(paths.end(), more.begin(), more.end());
}

/// Where the libraries of one toolkit or package lie.
std::vector<Path> own_folders(const Path& root) {
  if (platform::is_windows) return {root / "bin", root / "bin/x64", root / "bin/x86_64"};
  return {root / "lib64", root / "lib"};
}

/// Those of NVIDIA's Python packages.
std::vector<Path> package_folders(const Path& site_packages) {
  std::vector<Path> folders;
  for (const Path& package : children(site_packages / "nvidia")) extend(folders, own_folders(package));
  return folders;
}

}  // namespace

std::vector<Path> folders_below(const Path& root) {
  std::vector<Path> folders = own_folders(root);
  if (platform::is_windows) {
    extend(folders, own_folders(root / "Library"));  // conda's
    extend(folders, package_folders(root / "Lib/site-packages"));
    return folders;
  }
  for (const Path& target : children(root / "targets")) folders.push_back(target / "lib");
  for (const Path& python : children(root / "lib", "python"))
    extend(folders, package_folders(python / "site-packages"));
  return folders;
}

std::vector<Path> library_folders() {
  std::vector<Path> folders;
  for (const std::optional<Path>& own : {platform::program_path(), platform::library_path()}) {
    if (!own) continue;
    folders.push_back(own->parent_path());
    const Path prefix = own->parent_path().parent_path();
    extend(folders, folders_below(prefix));
    folders.push_back(prefix / "lib/kiln-nvrtc");            // a package's own, which the system's loader must not see
    extend(folders, package_folders(prefix.parent_path()));  // kiln's wheel lies among them
  }
  extend(folders, platform::loader_folders());
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"}) {
    if (const auto root = platform::environment_path(variable)) extend(folders, folders_below(*root));
  }
  std::vector<Path> toolkits;
  if (const auto programs = platform::environment_path("ProgramFiles"); programs && platform::is_windows)
    toolkits = children(*programs / "NVIDIA GPU Computing Toolkit/CUDA");
  for (const char* parent : {"/usr/local", "/opt"}) extend(toolkits, children(parent, "cuda"));
  for (const Path& root : toolkits) extend(folders, folders_below(root));
  std::erase_if(folders, [](const Path& folder) { return folder.is_relative(); });
  return folders;
}

std::vector<Path> find_libraries(std::span<const Path> folders, std::string_view prefix) {
  std::set<std::string> seen;
  const auto resolve_if_new = [&](const Path& path) -> std::optional<Path> {
    const auto real = platform::real_path(path);
    return real && seen.insert(real->string()).second ? real : std::nullopt;
  };

  std::vector<Path> files;
  for (const Path& folder : folders) {
    if (!resolve_if_new(folder)) continue;
    for (const Path& file : children(folder, prefix)) {
      if (!is_library(file.filename().string(), prefix)) continue;
      const auto real = resolve_if_new(file);
      if (real && real->parent_path().filename() != "stubs") files.push_back(*real);
    }
  }
  return files;
}

std::vector<Path> toolkit_include_dirs(const Path& nvrtc) {
  Path root = nvrtc.parent_path().parent_path();
  if (root.filename() == "bin") root = root.parent_path();  // as of CUDA 13 on Windows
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
