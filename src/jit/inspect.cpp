#include "jit/inspect.hpp"

#include "jit/hints.hpp"
#include "jit/pdl_check.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using text::cat;

/// A function that the module declares, and that neither it nor the driver defines. The assembler would have refused
/// it, so this finds one only where PTX is all that is made.
std::string_view first_unresolved(const ptx::Module& module) {
  for (const auto& [name, function] : module) {
    const bool is_the_drivers = name == "vprintf" || name == "malloc" || name == "free" || name.starts_with("__");
    if (function.is_external && !is_the_drivers) return name;
  }
  return {};
}

bool handles_pdl_itself(const Request& request) {
  return std::ranges::count(request.inputs->definitions, "KILN_OWN_PDL 1") > 0;
}

}  // namespace

Inspection inspect(const Request& request, const cuda::Compilation& output, bool pdl) {
  const ptx::Module module = ptx::parse(output.ptx);
  if (const std::string_view name = output.cubin.empty() ? first_unresolved(module) : ""; !name.empty())
    return {.fault = cat("it calls an undefined function.", hint_for_unresolved(name))};

  std::vector<KernelInfo> kernels;
  for (std::size_t i = 0; i < request.entries.size(); ++i) {
    const auto found = module.find(output.symbols[i]);
    if (found == module.end() || !found->second.is_kernel)
      return {.fault = cat(request.entries[i], " is not a __global__ function")};
    kernels.push_back({.symbol = output.symbols[i], .entry = request.entries[i]});
  }
  for (const auto& [name, function] : module) {
    if (request.entries.empty() && function.is_kernel) kernels.push_back({.symbol = std::string(name)});
  }
  if (kernels.empty()) return {.fault = "it has no __global__ function; name a template's instance as the entry"};

  for (KernelInfo& kernel : kernels) {
    kernel.parameter_bytes = module.at(kernel.symbol).parameter_bytes;
    // One that never waits is launched in the ordinary way, which is always safe.
    kernel.pdl = pdl && waits(module, kernel.symbol);
    if (handles_pdl_itself(request) || (request.enrolled && !pdl)) continue;
    const std::string fault = pdl ? check_enrolled(module, kernel.symbol) : check_not_enrolled(module, kernel.symbol);
    if (fault.empty()) continue;
    return {.fault = cat(kernels.size() > 1 ? cat("in ", kernel.name(), ", ") : "", fault,
                         ". A source that handles PDL itself may be given the definition KILN_OWN_PDL=1")};
  }
  return {std::move(kernels)};
}

}  // namespace kiln::jit
