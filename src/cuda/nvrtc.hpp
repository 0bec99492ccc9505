#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "platform/library.hpp"

namespace kiln::cuda {

struct Program {
  std::string name = "kernel.cu";  ///< a quoted include is looked for beside it
  std::string source{};
  std::map<std::string, std::string> headers{};  ///< one that is included by this very name wins over any file
  std::vector<std::string> options{};
  std::vector<std::string> entries{};  ///< C++ names to instantiate
};

struct Compilation {
  bool succeeded = false;
  std::string log{};
  std::string ptx{};
  std::string cubin{};                 ///< empty for a compute_XX target
  std::vector<std::string> symbols{};  ///< each entry's mangled name
};

/// One NVRTC library, loaded. Several versions can live in one process. Safe across threads.
class Nvrtc {
 public:
  /// Earlier ones cannot be kept from including files of the working directory.
  static constexpr int oldest_version = 11060;

  /// Throws no_compiler if the file is not a working NVRTC.
  explicit Nvrtc(const std::filesystem::path& file);

  /// 1000 * major + 10 * minor.
  [[nodiscard]] int version() const { return version_; }
  [[nodiscard]] std::vector<int> architectures() const;

  /// A fault of the program is in the result; a fault of the compiler throws. The caller's stack may be small.
  [[nodiscard]] Compilation compile(const Program& program) const;

 private:
  [[nodiscard]] Compilation compile_here(const Program& program) const;

  template <class Signature, class... Arguments>
  auto call(const char* symbol, Arguments... arguments) const;

  std::filesystem::path file_;
  platform::Library library_;
  int version_ = 0;
};

}  // namespace kiln::cuda
