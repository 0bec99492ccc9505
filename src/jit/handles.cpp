// The members of Device and Kernel, which the built-in operations use too.
#include "jit/engine.hpp"
#include "jit/function.hpp"

namespace kiln {

const Profile& Device::profile() const { return engine_->profile(); }

Kernel Device::kernel(const std::vector<Candidate>& candidates) const {
  return engine_->select(jit::ladder_of(candidates)).kernels.front();
}

Kernel Device::kernel(const Candidate& candidate) const { return kernel(std::vector{candidate}); }

const Plan& Kernel::plan() const { return state_->plan; }
const std::string& Kernel::key() const { return state_->key; }
const std::string& Kernel::compiler() const { return state_->compiler; }
bool Kernel::from_cache() const { return state_->from_cache; }
std::span<const std::byte> Kernel::code() const { return std::as_bytes(std::span(state_->function->code().image)); }

void Kernel::launch_packed(const Launch& config, std::span<const void* const> values,
                           std::span<const std::size_t> sizes) const {
  state_->function->launch(config, values, sizes);
}

}  // namespace kiln
