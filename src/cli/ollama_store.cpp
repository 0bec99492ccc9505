// Ollama keeps manifests/HOST/NAMESPACE/MODEL/TAG, each of which lists files of blobs/ by their hashes.
#include "cli/ollama_store.hpp"

#include <nlohmann/json.hpp>

#include "kiln/error.hpp"
#include "platform/file.hpp"
#include "platform/process.hpp"
#include "platform/text.hpp"

namespace kiln::cli {
namespace {

using platform::Path;
using text::cat;

/// The user's own, then that of Linux's service.
std::vector<Path> stores() {
  if (const auto named = platform::environment_path("OLLAMA_MODELS")) return {*named};
  std::vector<Path> folders;
  if (const auto home = platform::home_folder()) folders.push_back(*home / ".ollama/models");
  if (!platform::is_windows) folders.emplace_back("/usr/share/ollama/.ollama/models");
  return folders;
}

/// [[[SCHEME://]HOST/]NAMESPACE/]MODEL[:TAG] as four parts in lower case, with no host for Ollama's own. None if it is
/// no such name.
std::vector<std::string> parts_of(std::string_view name) {
  std::string lower = text::lower(text::trim(name));
  if (const std::size_t scheme = lower.find("://"); scheme != std::string::npos) lower.erase(0, scheme + 3);
  const std::size_t colon = lower.find(':', lower.rfind('/') + 1);
  const auto path = text::split(std::string_view(lower).substr(0, colon), '/');
  if (path.empty() || path.size() > 3) return {};
  return {path.size() == 3 ? std::string(path[0]) : "",
          std::string(path.size() > 1 ? path[path.size() - 2] : "library"), std::string(path.back()),
          colon != std::string::npos ? lower.substr(colon + 1) : "latest"};
}

/// Each step is taken among the names that are there, so letter case does not count, and ".." leads nowhere.
std::optional<Path> find_manifest(Path folder, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    const std::vector<std::string> names = platform::list_folder(folder);
    const auto found = std::ranges::find_if(names, [&](const std::string& name) {
      return part.empty() ? name.ends_with(".ollama.ai") : text::lower(name) == part;
    });
    if (found == names.end()) return std::nullopt;
    folder /= platform::path_of(*found);
  }
  return folder;
}

std::vector<Path> blobs_of(const Path& manifest, const Path& store) {
  constexpr std::uint64_t most_bytes = 4 << 20;
  const std::string text = platform::read_file(manifest, most_bytes);
  std::vector<Path> blobs;
  try {
    const auto layers = nlohmann::json::parse(text).at("layers");
    for (const std::string_view kind : {"model", "projector"}) {
      for (const auto& layer : layers) {
        if (layer.at("mediaType") != cat("application/vnd.ollama.image.", kind)) continue;
        const std::string digest = layer.at("digest"), hash = digest.substr(digest.find(':') + 1);
        if (hash.find_first_not_of("0123456789abcdef") != std::string::npos)
          throw std::runtime_error("a digest is no hash");
        blobs.push_back(store / "blobs" / cat("sha256-", hash));
      }
    }
  } catch (const std::exception& error) {
    throw Error(ErrorCode::bad_file,
                cat("cannot read Ollama's manifest ", manifest, " (", error.what(), "); pull the model again"));
  }
  if (blobs.empty())
    throw Error(ErrorCode::bad_file,
                cat(manifest, " lists no GGUF file; it is a cloud model, or one for another engine"));
  return blobs;
}

}  // namespace

std::vector<Path> model_files(std::string_view name) {
  const Path file = platform::path_of(name);
  const std::vector<std::string> parts = parts_of(name);
  const auto status = platform::status_of(file);
  const bool is_folder = status && status->kind == platform::FileStatus::Kind::folder;
  if ((status && !is_folder) || parts.empty() || file.has_root_path() || text::lower(name).ends_with(".gguf"))
    return {file};
  std::string problem;
  for (const Path& store : stores()) {
    try {
      if (const auto manifest = find_manifest(store / "manifests", parts)) return blobs_of(*manifest, store);
    } catch (const Error& error) {
      problem = error.what();  // the next store may have it
    }
  }
  if (is_folder && problem.empty()) return {file};  // which is then refused as a folder
  throw Error(ErrorCode::bad_file,
              !problem.empty()
                  ? problem
                  : cat("there is no file ", name, ", nor such a model in ", text::join(stores(), " or "),
                        "; name a .gguf file or a model of `ollama list`, and set OLLAMA_MODELS as Ollama has it"));
}

}  // namespace kiln::cli
