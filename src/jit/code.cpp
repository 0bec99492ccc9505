#include "jit/code.hpp"

#include "platform/text.hpp"
#include "target/gpus.hpp"

namespace kiln::jit {

cache::Attributes CodeInfo::attributes(const std::string& name, int capability) const {
  return {{"name", name},
          {"gpu", text::cat("sm_", capability)},
          {"target", target.name()},
          {"compiler", target::version_name(compiler)},
          {"symbol", symbol},
          {"parameters", text::join(parameter_bytes, " ")},
          {"pdl", pdl ? "1" : "0"}};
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

  CodeInfo info{.target = *target,
                .compiler = 1000 * *major + 10 * *minor,
                .symbol = std::string(get("symbol")),
                .pdl = get("pdl") == "1"};
  for (const std::string_view size : text::split(get("parameters"), ' ')) {
    info.parameter_bytes.push_back(text::parse_number<std::size_t>(size).value_or(0));
  }
  return info;
}

}  // namespace kiln::jit
