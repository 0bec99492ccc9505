// As much of PTX as is needed to check what NVRTC has made.
#pragma once

#include <cstddef>
#include <map>
#include <string_view>
#include <vector>

namespace kiln::jit::ptx {

/// All views point into the parsed text.
struct Instruction {
  std::string_view opcode;                 ///< such as "ld.global.nc.f32"
  std::vector<std::string_view> operands;  ///< registers, symbols and numbers, without brackets
  std::string_view line;                   ///< with its comment
};

struct Function {
  bool is_kernel = false;
  bool is_external = false;
  std::vector<std::size_t> parameter_bytes;
  std::vector<Instruction> instructions;
};

using Module = std::map<std::string_view, Function>;

Module parse(std::string_view text);

}  // namespace kiln::jit::ptx
