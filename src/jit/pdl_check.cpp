#include "jit/pdl_check.hpp"

#include <algorithm>
#include <set>

#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using Functions = std::vector<const ptx::Function*>;
using Names = std::set<std::string_view>;

/// The kernel, and each function whose name it mentions, directly or not.
Functions reached_from(const ptx::Module& module, std::string_view kernel) {
  Functions reached{&module.at(kernel)};
  Names seen{kernel};
  const auto visit = [&](std::string_view name) {
    const auto found = module.find(name);
    if (found != module.end() && !found->second.is_kernel && seen.insert(name).second)
      reached.push_back(&found->second);
  };
  for (std::size_t i = 0; i < reached.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
    for (const ptx::Instruction& instruction : reached[i]->instructions) {
      visit(instruction.opcode);  // a callee stands on a line of its own
      std::ranges::for_each(instruction.operands, visit);
      // A call through a pointer may reach any function.
      if (instruction.opcode == ".callprototype") {
        for (const auto& [name, function] : module) visit(name);
      }
    }
  }
  return reached;
}

bool waits(const Functions& functions) {
  return std::ranges::any_of(functions, [](const ptx::Function* function) {
    return std::ranges::count(function->instructions, "griddepcontrol.wait", &ptx::Instruction::opcode) > 0;
  });
}

bool is_read_only_load(std::string_view opcode) {
  return opcode.starts_with("ldu.") || (opcode.starts_with("ld.") && opcode.find(".nc.") != std::string_view::npos);
}

/// The registers that can point only into the maths library's constant tables, such as the one inside sinf.
Names table_pointers(const ptx::Function& function) {
  Names pointers;
  const auto derives_pointer = [&](const ptx::Instruction& instruction) {
    const std::string_view operation = instruction.opcode.substr(0, instruction.opcode.find('.'));
    return (operation == "mov" || operation == "add" || operation == "cvta" || operation == "mad") &&
           std::any_of(instruction.operands.begin() + 1, instruction.operands.end(), [&](std::string_view source) {
             return source.starts_with("__cudart_") || pointers.contains(source);
           });
  };
  // First all that may hold one; then without those that are also given anything else.
  for (bool changed = true; changed;) {
    changed = false;
    for (const ptx::Instruction& instruction : function.instructions) {
      if (instruction.operands.size() < 2 || !derives_pointer(instruction)) continue;
      changed |= pointers.insert(instruction.operands[0]).second;
    }
  }
  for (bool changed = !pointers.empty(); changed;) {
    changed = false;
    for (const ptx::Instruction& instruction : function.instructions) {
      if (instruction.operands.size() < 2 || derives_pointer(instruction)) continue;
      changed |= pointers.erase(instruction.operands[0]) > 0;
    }
  }
  return pointers;
}

const ptx::Instruction* first_unmarked_load(const ptx::Function& function) {
  const Names tables = table_pointers(function);
  const auto is_table = [&](std::string_view word) { return word.starts_with("__cudart_") || tables.contains(word); };
  for (const ptx::Instruction& instruction : function.instructions) {
    if (is_read_only_load(instruction.opcode) && instruction.line.find("// kiln:constant") == std::string_view::npos &&
        std::ranges::none_of(instruction.operands, is_table)) {
      return &instruction;
    }
  }
  return nullptr;
}

}  // namespace

bool waits(const ptx::Module& module, std::string_view kernel) { return waits(reached_from(module, kernel)); }

std::string check_enrolled(const ptx::Module& module, std::string_view kernel) {
  const Functions functions = reached_from(module, kernel);
  if (!waits(functions)) {
    return "it asks for PDL but never waits, so it would read its predecessor's output too early; call "
           "kiln::wait_for_previous_kernel() of <kiln/pdl.cuh> first";
  }
  for (const ptx::Function* function : functions) {
    if (const ptx::Instruction* load = first_unmarked_load(*function)) {
      return text::cat("it asks for PDL but has a read-only load (`", load->line,
                       "`), which may be moved above the wait; drop __restrict__ and __ldg, or read data that no "
                       "kernel writes with kiln::load_constant");
    }
  }
  return {};
}

std::string check_not_enrolled(const ptx::Module& module, std::string_view kernel) {
  if (!waits(module, kernel)) return {};
  return "it waits for its predecessor (griddepcontrol.wait) but is not enrolled in PDL; set the candidate's `pdl`, "
         "or remove the wait";
}

}  // namespace kiln::jit
