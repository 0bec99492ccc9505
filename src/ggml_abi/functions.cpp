#include "ggml_abi/functions.hpp"

#include <utility>

#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

using text::cat;

/// Older ones differ in ways that no probe sees, and Ollama's patched copies are among them.
bool is_recent(std::string_view version) {
  const auto parts = text::split(version, '.');
  if (parts.size() < 3) return false;
  const auto number = [&](std::size_t i) { return text::parse_number<int>(parts[i]).value_or(-1); };
  return std::pair(number(0), number(1)) >= std::pair(0, 12);
}

template <class Function>
void find(const Lookup& lookup, const char* name, Function*& function, bool is_needed) {
  function = reinterpret_cast<Function*>(lookup(name));
  if (function == nullptr && is_needed) decline_host(cat("this program's ggml has no ", name));
}

}  // namespace

void decline_host(std::string_view cause) {
  throw Error(ErrorCode::refused, cat(cause,
                                      "; kiln works with ggml from 0.12 on, as in llama.cpp from b9222 on. "
                                      "Update whichever of the two is older"));
}

abi::Functions find_functions(const Lookup& lookup) {
  abi::Functions ggml;
  find(lookup, "ggml_version", ggml.version, true);
  if (!is_recent(ggml.version())) decline_host(cat("this program has ggml '", ggml.version(), "'"));
#define KILN_NEEDED(name, signature) find(lookup, "ggml_" #name, ggml.name, true);
#define KILN_OPTIONAL(name, signature) find(lookup, "ggml_" #name, ggml.name, false);
  KILN_GGML_FUNCTIONS(KILN_NEEDED, KILN_OPTIONAL)
#undef KILN_NEEDED
#undef KILN_OPTIONAL
  return ggml;
}

}  // namespace kiln::ggml
