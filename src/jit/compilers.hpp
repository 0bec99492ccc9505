#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "cache/store.hpp"
#include "cuda/nvrtc.hpp"
#include "target/target.hpp"

namespace kiln::jit {

/// An installed NVRTC. What it can do is remembered in the cache by its file's identity, so that it is loaded only
/// to compile.
class Compiler {
 public:
  Compiler(std::filesystem::path file, cache::Store& store);

  [[nodiscard]] const std::filesystem::path& file() const { return file_; }
  [[nodiscard]] const target::Abilities& abilities() const { return abilities_; }
  [[nodiscard]] const std::string& problem() const { return problem_; }  ///< empty if it works
  [[nodiscard]] const cuda::Nvrtc& load() const;

  /// Of the toolkit's headers. Never those of a newer version, which do not compile under this one.
  std::vector<std::filesystem::path> include_dirs;

 private:
  std::filesystem::path file_;
  target::Abilities abilities_;
  std::string problem_;
  mutable std::mutex mutex_;
  mutable std::optional<cuda::Nvrtc> loaded_;
};

/// The compiler for a GPU, and what it compiles for.
struct Assignment {
  const Compiler* compiler;
  target::Target target;

  [[nodiscard]] int version() const { return compiler->abilities().version; }
};

/// Every NVRTC of the machine, or the one that KILN_NVRTC names. They are looked for when first needed.
class Compilers {
 public:
  using Folders = std::function<std::vector<std::filesystem::path>()>;

  Compilers(std::optional<std::filesystem::path> named, Folders folders, cache::Store& store);

  /// Newest first, the broken ones last.
  const std::vector<std::unique_ptr<Compiler>>& all();

  /// The newest of those that give the fittest target. With `for_ptx`, also one whose PTX the driver reads.
  std::optional<Assignment> assign(const target::Destination& destination, bool for_ptx = false);

  /// The folders of headers of the first compiler with this version; none if there is no such compiler.
  std::vector<std::filesystem::path> toolkit_of(int version);

  /// Why there is no working compiler at all, and what to do; empty if there is one.
  std::string problem();

  /// Why assign() gives nothing for the GPU that messages call `label`, and what to do.
  std::string why_none(const target::Destination& destination, const std::string& label);

  [[nodiscard]] bool is_named() const { return named_.has_value(); }

 private:
  [[nodiscard]] std::vector<std::filesystem::path> find_files() const;

  std::optional<std::filesystem::path> named_;
  Folders folders_;
  cache::Store& store_;
  std::mutex mutex_;
  std::optional<std::vector<std::unique_ptr<Compiler>>> found_;
};

}  // namespace kiln::jit
