#include "jit/code.hpp"

#include <cstdlib>
#include <map>
#include <memory>
#include <set>

#if __has_include(<cxxabi.h>)
#include <cxxabi.h>
#endif

#include "platform/text.hpp"
#include "target/gpus.hpp"

namespace kiln::jit {
namespace {

using text::cat;

std::string without_blanks(std::string_view name) {
  std::string bare(name);
  std::erase_if(bare, [](char c) { return c == ' ' || c == '\t'; });
  return bare;
}

std::vector<std::size_t> parse_sizes(std::string_view list) {
  std::vector<std::size_t> sizes;
  for (const std::string_view size : text::split(list, ' '))
    sizes.push_back(text::parse_number<std::size_t>(size).value_or(0));
  return sizes;
}

KernelInfo parse_kernel(std::string_view line) {
  const auto take = [&] { return text::take_until(line, ';'); };
  return {std::string(take()), parse_sizes(take()), take() == "1", std::string(take())};
}

}  // namespace

// Device code is mangled by the Itanium rules on every system: "_Z", then one name or "N", names and "E". Each name
// follows its length, and "I" begins a template's arguments.
std::string KernelInfo::name() const {
  if (!entry.empty()) return entry;
  if (!symbol.starts_with("_Z")) return symbol;
  const bool nested = symbol.starts_with("_ZN");
  std::string_view rest = std::string_view(symbol).substr(nested ? 3 : 2);
  std::vector<std::string_view> names;
  while (names.empty() || (nested && !rest.starts_with('E'))) {
    const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
    const auto length = text::parse_number<std::size_t>(digits);
    if (!length || *length > rest.size() - digits.size()) return symbol;
    names.push_back(rest.substr(digits.size(), *length));
    rest.remove_prefix(digits.size() + *length);
  }
  return rest.starts_with('I') ? symbol : text::join(names, "::");
}

std::optional<std::string> KernelInfo::parameter_types() const {
#if __has_include(<cxxabi.h>)
  const std::unique_ptr<char, void (*)(void*)> demangled(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr) : nullptr, std::free);
  const std::string_view declaration = demangled ? demangled.get() : "";
  int depth = 0;
  for (std::size_t at = declaration.ends_with(')') ? declaration.size() : 0; at-- > 0;) {
    depth += declaration[at] == ')' ? 1 : declaration[at] == '(' ? -1 : 0;
    if (depth == 0) return std::string(declaration.substr(at + 1, declaration.size() - at - 2));
  }
#endif
  return std::nullopt;
}

std::string symbol_of_variable(std::string_view name) {
  const std::vector<std::string_view> names = text::split(name, ':');
  if (names.size() < 2) return text::join(names, "");
  std::string symbol = "_ZN";
  for (const std::string_view part : names) symbol += cat(part.size(), part);
  return symbol + 'E';
}

const KernelInfo* CodeInfo::find(std::string_view name) const {
  const std::string wanted = without_blanks(name);
  const auto matches = [&](const KernelInfo& kernel) {
    return kernel.symbol == wanted || without_blanks(kernel.name()) == wanted;
  };
  return std::ranges::count_if(kernels, matches) == 1 ? &*std::ranges::find_if(kernels, matches) : nullptr;
}

std::vector<std::string> CodeInfo::unique_names() const {
  std::map<std::string, int> counts;
  for (const KernelInfo& kernel : kernels) {
    for (const std::string& spelling : std::set{kernel.symbol, without_blanks(kernel.name())}) ++counts[spelling];
  }
  std::vector<std::string> names;
  for (const KernelInfo& kernel : kernels) {
    if (counts[without_blanks(kernel.name())] == 1) names.push_back(kernel.name());
  }
  return names;
}

cache::Attributes CodeInfo::attributes(const std::string& name, int capability) const {
  const KernelInfo only = kernels.size() == 1 ? kernels.front() : KernelInfo{};
  cache::Attributes all{{"name", name},
                        {"gpu", cat("sm_", capability)},
                        {"target", target.name()},
                        {"compiler", target::version_name(compiler)},
                        {"symbol", only.symbol},
                        {"parameters", text::join(only.parameter_bytes, " ")},
                        {"pdl", only.pdl ? "1" : "0"}};
  if (!outside.empty()) all["outside"] = outside;
  if (kernels.size() < 2) return all;
  for (const auto& [symbol, sizes, pdl, entry] : kernels)
    all["kernels"] += cat(symbol, ';', text::join(sizes, " "), ';', pdl ? '1' : '0', ';', entry, '\n');
  return all;
}

std::optional<CodeInfo> CodeInfo::from(const cache::Attributes& attributes) {
  const auto get = [&](std::string_view name) {
    const auto found = attributes.find(name);
    return found != attributes.end() ? std::string_view(found->second) : std::string_view();
  };
  const auto target = target::Target::parse(get("target"));
  const auto version = text::split(get("compiler"), '.');
  if (!target || version.size() != 2) return std::nullopt;
  const auto major = text::parse_number<std::uint8_t>(version[0]);
  const auto minor = text::parse_number<std::uint8_t>(version[1]);
  if (!major || !minor) return std::nullopt;

  CodeInfo info{.target = *target, .compiler = 1000 * *major + 10 * *minor, .outside = std::string(get("outside"))};
  if (!get("symbol").empty())
    info.kernels.push_back({std::string(get("symbol")), parse_sizes(get("parameters")), get("pdl") == "1"});
  for (const std::string_view line : text::split(get("kernels"), '\n')) info.kernels.push_back(parse_kernel(line));
  return info;
}

}  // namespace kiln::jit
