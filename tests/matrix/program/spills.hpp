// The record of what each kernel spills, so that no spill can come or grow unseen.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "matrix/program/cells.hpp"

namespace kiln::matrix {

/// A line of the file has a target with its compiler, a kernel and its spilled bytes, separated by tabs. A kernel that
/// has no line spills nothing.
class Spills {
 public:
  /// Throws bad_file, naming the line.
  explicit Spills(std::filesystem::path file);

  [[nodiscard]] int of(const Cell& cell) const;
  void set(const Cell& cell, int bytes);
  void save() const;

 private:
  std::filesystem::path file_;
  std::map<std::string, int> bytes_;
};

}  // namespace kiln::matrix
