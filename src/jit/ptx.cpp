#include "jit/ptx.hpp"

#include <algorithm>

#include "platform/text.hpp"

namespace kiln::jit::ptx {
namespace {

std::vector<std::string_view> words(std::string_view text) {
  constexpr std::string_view separators = " \t,(){}[]+;";
  std::vector<std::string_view> found;
  for (auto start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const auto end = text.find_first_of(separators, start);
    found.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return found;
}

/// Of ".param .u64 name" or ".param .align 8 .b8 name[24]".
std::size_t parameter_bytes(std::string_view line) {
  const auto parts = words(line);
  std::size_t bits = 0;
  for (const std::string_view part : parts) {
    if (bits == 0 && part.size() > 2 && part[0] == '.')
      bits = text::parse_number<std::size_t>(part.substr(2)).value_or(0);
  }
  const std::size_t count =
      line.find('[') != std::string_view::npos ? text::parse_number<std::size_t>(parts.back()).value_or(0) : 1;
  return bits / 8 * count;
}

/// The name that a line declares, if it begins a kernel or a function. A function's result stands before its name.
std::string_view declared_name(std::string_view line, bool& is_kernel) {
  if (!line.starts_with('.')) return {};
  const auto parts = words(line);
  is_kernel = std::ranges::find(parts, ".entry") != parts.end();
  return is_kernel || std::ranges::find(parts, ".func") != parts.end() ? parts.back() : std::string_view();
}

void add_instructions(std::string_view code, std::string_view line, Function& function) {
  for (const std::string_view statement : text::split(code, ';')) {
    auto parts = words(statement);
    // Labels and predicates come first.
    const auto opcode = std::ranges::find_if(parts, [](auto word) { return !word.ends_with(':') && word[0] != '@'; });
    if (opcode != parts.end()) function.instructions.push_back({*opcode, {opcode + 1, parts.end()}, line});
  }
}

}  // namespace

Module parse(std::string_view text) {
  Module module;
  Function* function = nullptr;
  std::ptrdiff_t depth = 0;
  for (const std::string_view line : text::split(text, '\n')) {
    const std::string_view code = text::trim(line.substr(0, line.find("//")));
    if (function != nullptr && (depth > 0 || code.starts_with('{'))) {
      depth += std::ranges::count(code, '{') - std::ranges::count(code, '}');
      add_instructions(code, line, *function);
      if (depth <= 0) function = nullptr;
      continue;
    }
    depth = 0;
    bool is_kernel = false;
    if (const std::string_view name = declared_name(code, is_kernel); !name.empty()) {
      function = &(module[name] = {});  // a definition replaces its prototype
      function->is_kernel = is_kernel;
      function->is_external = code.starts_with(".extern");
    } else if (function != nullptr && code.starts_with(".param")) {
      function->parameter_bytes.push_back(parameter_bytes(code));
    }
    if (code.ends_with(';') && !code.starts_with(".pragma")) function = nullptr;
  }
  return module;
}

}  // namespace kiln::jit::ptx
