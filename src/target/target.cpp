#include "target/target.hpp"

#include <algorithm>

#include "platform/text.hpp"
#include "target/gpus.hpp"

namespace kiln::target {
namespace {

using Kind = Target::Kind;
constexpr auto kinds = {Kind::ptx, Kind::plain, Kind::family, Kind::specific, Kind::specific_ptx};

bool runs_on(const Target& target, int capability) {
  const Architecture* gpu = find_architecture(capability);
  const Architecture* built_for = find_architecture(target.architecture);
  if (target.architecture > capability) return false;
  switch (target.kind) {
    case Kind::ptx:
      return true;
    case Kind::plain:
      return target.architecture == capability ||
             (target.architecture / 10 == capability / 10 && (built_for == nullptr || !built_for->tegra));
    case Kind::family:
      return gpu != nullptr && built_for != nullptr && gpu->family != 0 && gpu->family == built_for->family;
    case Kind::specific:
    case Kind::specific_ptx:
      return gpu != nullptr && target.architecture == capability;
  }
  return false;
}

}  // namespace

std::string Target::name() const {
  if (is_ptx()) return text::cat("compute_", architecture, kind == Kind::specific_ptx ? "a" : "");
  return text::cat("sm_", architecture, kind == Kind::specific ? "a" : kind == Kind::family ? "f" : "");
}

std::optional<Target> Target::parse(std::string_view name) {
  std::string digits(name);
  std::erase_if(digits, [](char c) { return c < '0' || c > '9'; });
  for (const Kind kind : kinds) {
    const Target target{text::parse_number<int>(digits).value_or(0), kind};
    if (target.name() == name) return target;
  }
  return std::nullopt;
}

Target exact_target(int capability) {
  return {capability, capability >= 90 && find_architecture(capability) != nullptr ? Kind::specific : Kind::plain};
}

bool knows(const Abilities& compiler, const Target& target) {
  if (std::ranges::find(compiler.architectures, target.architecture) == compiler.architectures.end()) return false;
  // NVRTC does not list its suffixes.
  if (target.kind == Kind::specific || target.kind == Kind::specific_ptx)
    return target.architecture >= 90 && compiler.version >= 12000;
  if (target.kind == Kind::family) return target.architecture >= 100 && compiler.version >= 12090;
  return true;
}

bool loads(const Destination& destination, const Target& target, int compiler_version) {
  if (!runs_on(target, destination.actual)) return false;
  if (destination.driver_version == 0) return true;
  if (target.is_ptx()) return compiler_version <= destination.driver_version;
  return compiler_version / 1000 <= destination.driver_version / 1000;
}

int fitness(const Destination& destination, const Target& target) {
  // Under KILN_TARGET a compiler may have nothing as old as the planned GPU. Newer code that keeps to its features
  // will do.
  const bool too_new = target.architecture > destination.planned;
  const int tier = too_new ? 0 : target.is_ptx() ? 1 : 2;
  const int nearness = 999 - std::min(999, std::abs(destination.planned - target.architecture));
  return (1000 * tier + nearness) * 5 + static_cast<int>(target.kind);
}

std::optional<Target> choose_target(const Destination& destination, const Abilities& compiler) {
  std::optional<Target> best;
  for (const int architecture : compiler.architectures) {
    for (const Kind kind : kinds) {
      const Target target{architecture, kind};
      if (kind == Kind::specific_ptx) continue;  // only on request
      if (!knows(compiler, target) || !loads(destination, target, compiler.version)) continue;
      if (!best || fitness(destination, target) > fitness(destination, *best)) best = target;
    }
  }
  return best;
}

std::string compiler_to_install(const Destination& destination) {
  const Architecture* gpu = find_architecture(destination.planned);
  if (gpu == nullptr) return text::cat("with sm_", destination.planned);
  for (const int version :
       {13000, 12090, 11080, gpu->first_compiler}) {  // one of each major, or what a later GPU needs
    const bool has_gpu = version >= gpu->first_compiler && (gpu->last_compiler == 0 || version <= gpu->last_compiler);
    if (has_gpu && loads(destination, {destination.actual, Kind::plain}, version)) return version_name(version);
  }
  return {};
}

std::string upgrade_for(const Destination& destination) {
  const std::string wanted = compiler_to_install(destination);
  const bool gives_suffix = destination.planned < 90 || !wanted.starts_with("11.");
  return !wanted.empty() && gives_suffix ? "install NVRTC " + wanted : "update the driver and NVRTC";
}

}  // namespace kiln::target
