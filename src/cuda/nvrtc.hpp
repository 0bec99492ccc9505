#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "platform/library.hpp"

namespace kiln::cuda {

struct Program {
  std::string source{};
  std::map<std::string, std::string> headers{};
  std::vector<std::string> options{};
  std::string entry{};  ///< a C++ name to instantiate, or empty
};

struct Compilation {
  bool succeeded = false;
  std::string log{};
  std::string ptx{};
  std::string cubin{};   ///< empty for a compute_XX target
  std::string symbol{};  ///< the entry's mangled name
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

  /// A fault of the program is in the result; a fault of the compiler throws.
  [[nodiscard]] Compilation compile(const Program& program) const;

 private:
  template <class Signature, class... Arguments>
  auto call(const char* symbol, Arguments... arguments) const;

  std::filesystem::path file_;
  platform::Library library_;
  int version_ = 0;
};

}  // namespace kiln::cuda
