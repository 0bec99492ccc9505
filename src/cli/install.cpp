#include <memory>

#include "cli/command.hpp"
#include "cli/owned_folder.hpp"
#include "cuda/names.hpp"
#include "cuda/search.hpp"
#include "kiln/diagnosis.hpp"
#include "platform/process.hpp"

namespace kiln::cli {
namespace {

using platform::Path;
using text::cat;

constexpr std::string_view program_suffix = platform::is_windows ? ".exe" : "";

struct Arguments {
  std::optional<std::string> prefix;
  bool undo = false;
};

/// Ollama's lib/ollama: below the prefix, or else beside or above its program.
Path libraries_of_ollama(const Arguments& arguments) {
  std::vector<Path> prefixes;
  if (arguments.prefix) {
    prefixes.push_back(platform::anchored(platform::path_of(*arguments.prefix)));
  } else {
    for (const Path& folder : platform::environment_paths("PATH")) {
      const auto program = platform::real_path(folder / cat("ollama", program_suffix));
      if (program && prefixes.empty()) prefixes = {program->parent_path().parent_path(), program->parent_path()};
    }
    if (const auto data = platform::user_cache_folder(); data && platform::is_windows)
      prefixes.push_back(*data / "Programs/Ollama");
  }
  for (const Path& prefix : prefixes) {
    if (const auto found = platform::real_path(prefix / "lib/ollama")) return *found;
  }
  throw Error(ErrorCode::bad_file,
              cat(prefixes.empty() ? "there is no ollama on the PATH"
                                   : cat("there is no lib/ollama in ", text::join(prefixes, " or ")),
                  "; give the folder that holds lib/ollama as --prefix, such as /usr/local"));
}

Path backend_file() {
  const std::string name = cat(platform::library_prefix, "ggml-cuda-kiln", platform::library_suffix);
  const Path own = platform::program_path().value_or("").parent_path();
  for (const Path& folder : {own, own / "../lib", own / "../lib64"}) {
    if (const auto file = platform::real_path(folder / name)) return *file;
  }
  throw Error(ErrorCode::bad_file, cat("there is no ", name, " beside this program or in ../lib; install all of kiln"));
}

/// A machine with no GPU may be one that builds an image.
void require_served_gpu(const Diagnosis& diagnosis) {
  std::vector<std::string> problems;
  for (const Diagnosis::Gpu& gpu : diagnosis.gpus) {
    if (gpu.target.empty()) problems.push_back(gpu.problem);
  }
  if (!problems.empty() && problems.size() == diagnosis.gpus.size())
    throw Error(ErrorCode::no_compiler, cat("Ollama would lose its GPU, since ", text::join(problems, "; ")));
  for (const std::string& problem : problems) warn(cat("Ollama will not use one GPU, since ", problem));
}

/// The newest NVRTC of each major version, with its builtins: Ollama's service sees none of this user's.
std::vector<Path> compiler_files() {
  const Diagnosis diagnosis = diagnose(Runtime());
  std::vector<Path> files;
  std::set<std::string_view> majors;
  for (const Diagnosis::Compiler& compiler : diagnosis.compilers) {
    const auto version = text::split(compiler.version, '.');
    if (!compiler.problem.empty() || !majors.insert(version.at(0)).second) continue;
    const Path folder = compiler.file.parent_path();
    const std::string builtins = cuda::file_prefix("nvrtc-builtins", text::parse_number<int>(version[0]).value_or(0),
                                                   text::parse_number<int>(version.at(1)));
    files.push_back(compiler.file);
    for (const Path& file : cuda::find_libraries({&folder, 1}, builtins)) files.push_back(file);
  }
  if (files.empty())
    throw Error(ErrorCode::no_compiler, "Ollama would need an NVRTC, and `kiln doctor` finds none; install one first");
  require_served_gpu(diagnosis);
  return files;
}

Outcome install_in_ollama(const Arguments& arguments, const Console& console) {
  const Path libraries = libraries_of_ollama(arguments), path = libraries / platform::ollama_folder;
  if (!platform::can_write(platform::status_of(path) ? path : libraries)) {
    throw Error(ErrorCode::bad_file, cat("cannot write to ", libraries, "; run this ",
                                         platform::is_windows ? "as an administrator" : "with sudo"));
  }
  OwnedFolder folder(path);
  if (arguments.undo) {
    const std::vector<std::string> removed = folder.clear();
    console.line("removed ", count_of(removed.size(), "file"), " from ", path,
                 removed.empty() ? "" : "; restart Ollama");
    if (platform::status_of(path)) warn(cat(path, " stays, since it holds files that are not kiln's"));
    return {Json::Object{{"folder", path}, {"removed", removed}}};
  }

  if (!platform::status_of(libraries / cat("llama-server", program_suffix)))
    throw Error(ErrorCode::refused,
                cat(libraries, " has no llama-server, so this Ollama is older than 0.30; upgrade it"));
  std::vector<Path> files = compiler_files();
  files.push_back(backend_file());  // last, since Ollama takes the folder once this is there
  folder.fill(files);
  std::vector<std::string> names(files.size());
  std::ranges::transform(files, names.begin(), [](const Path& file) { return file.filename().string(); });
  console.line("copied ", text::join(names, ", "), " to ", path);
  console.line("Restart Ollama. An upgrade of Ollama removes that folder, so run this again after one.");
  return {Json::Object{{"folder", path}, {"files", names}}};
}

}  // namespace

Command install_command() {
  const auto arguments = std::make_shared<Arguments>();
  const Command ollama{
      .name = "ollama",
      .help = "Put the backend, and an NVRTC, where Ollama 0.30 or later finds them",
      .options = {{"--prefix", "DIR", &arguments->prefix, "The folder that holds lib/ollama; default: by the PATH"},
                  {"--undo", "", &arguments->undo, "Remove what this has put there"}},
      .run = [arguments](const Console& console) { return install_in_ollama(*arguments, console); }};
  return {.name = "install", .help = "Add kiln to another program", .subcommands = {ollama}};
}

}  // namespace kiln::cli
