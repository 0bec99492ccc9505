#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "kiln/kernel.hpp"
#include "platform/text.hpp"

namespace kiln::jit {

/// A PDL kernel of namespace kiln::gpu. `definitions` is source text that `entry` may name.
inline Candidate builtin_kernel(std::string name, std::initializer_list<std::string_view> headers, std::string entry,
                                std::string_view definitions = {}) {
  std::string source;
  for (const std::string_view header : headers) source += text::cat("#include \"", header, "\"\n");
  source += text::cat("using namespace kiln::gpu;\n", definitions);
  return {.name = std::move(name), .source = std::move(source), .entry = std::move(entry), .pdl = true};
}

}  // namespace kiln::jit
