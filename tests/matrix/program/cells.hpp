// Which built-in kernels the compile matrix holds, for which targets and compilers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "jit/compilers.hpp"
#include "kiln/kernel.hpp"

namespace kiln::matrix {

/// Compilers that remember nothing on disk.
class Toolkits {
 public:
  /// Each is a version that ./test installs, or an absolute path. Throws no_compiler if one is missing.
  explicit Toolkits(const std::vector<std::string>& names);

  /// Each of these GPUs with each compiler that makes its own cubins.
  [[nodiscard]] std::vector<jit::Assignment> assignments(const std::vector<Profile>& gpus) const;

 private:
  cache::Store store_;
  std::vector<std::unique_ptr<jit::Compilers>> compilers_;
};

/// One compile.
struct Cell {
  jit::Assignment assignment;
  Candidate kernel;
  std::string subject;  ///< of the first ladder that has it
  bool needs_lowered_limit = false;

  [[nodiscard]] std::string target() const;  ///< such as "sm_90a 12.8"
  [[nodiscard]] std::string name() const;
};

enum class Scope {
  quick,     ///< each family for each feature set and compiler, and each kernel for two targets
  distinct,  ///< each kernel for each feature set and compiler
  full,      ///< each kernel for each GPU and compiler
};

/// The kernels are those that a general warm-up builds at any precision.
std::vector<Cell> cells_of(Scope scope, const std::vector<jit::Assignment>& assignments);

}  // namespace kiln::matrix
