// The members of Device and Kernel, which the built-in operations use too.
#include "jit/engine.hpp"
#include "jit/module.hpp"

namespace kiln {

const Profile& Device::profile() const { return engine_->profile(); }

Kernel Device::kernel(const std::vector<Candidate>& candidates) const {
  return engine_->select(jit::ladder_of(candidates)).kernels.front();
}

Kernel Device::kernel(const Candidate& candidate) const { return kernel(std::vector{candidate}); }

Kernel Device::ptx(const Candidate& candidate) const {
  jit::Ladder ladder = jit::ladder_of({candidate});
  ladder.ptx = true;
  return engine_->select(ladder).kernels.front();
}

const Plan& Kernel::plan() const { return state_->plan; }
const std::string& Kernel::key() const { return state_->key; }
const std::string& Kernel::compiler() const { return state_->compiler; }
bool Kernel::from_cache() const { return state_->from_cache; }
std::span<const std::byte> Kernel::code() const { return std::as_bytes(std::span(state_->module->code().image)); }

Kernel Kernel::sibling(std::string_view name) const {
  State other = *state_;
  other.function = &state_->module->function(name);
  return State::share(std::move(other));
}

Global Kernel::global(std::string_view name) const { return state_->module->global(name); }
CUfunc_st* Kernel::function() const { return state_->named().handle(); }
Resources Kernel::resources() const { return state_->named().resources(); }
int Kernel::occupancy(int threads, int shared_bytes) const { return state_->named().occupancy(threads, shared_bytes); }

void Kernel::launch_packed(const Launch& config, std::span<const void* const> values,
                           std::span<const std::size_t> sizes) const {
  launch_grouped_packed(config, {}, values, sizes);
}

void Kernel::launch_grouped_packed(const Launch& config, const Grouping& grouping, std::span<const void* const> values,
                                   std::span<const std::size_t> sizes) const {
  state_->named().launch(config, grouping, values, sizes);
}

}  // namespace kiln
