#pragma once

#include <optional>
#include <vector>

#include "matrix/program/cells.hpp"

namespace kiln::matrix {

/// What the assembler says of a kernel.
struct Usage {
  int registers = 0;
  int spilled_bytes = 0;  ///< stored and loaded
  double cpu_seconds = 0;
};

/// Compiles to a cubin, past every cache. Throws compile_failed.
Usage assemble(const Cell& cell);

/// Nothing for a cell that failed, whose error has gone to standard error.
std::vector<std::optional<Usage>> assemble_all(const std::vector<Cell>& cells, int jobs);

}  // namespace kiln::matrix
