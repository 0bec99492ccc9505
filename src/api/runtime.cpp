#include "kiln/runtime.hpp"

#include "jit/engine.hpp"
#include "jit/function.hpp"
#include "jit/shared.hpp"
#include "platform/text.hpp"

namespace kiln {

Runtime::Runtime(const Options& options) : shared_(std::make_shared<jit::Shared>(options, jit::Machine{})) {}

int Runtime::device_count() const {
  int count = 0;
  try {
    shared_->driver()->device_count(&count);
  } catch (const Error& error) {
    shared_->log.once(LogLevel::info, error.what());
  }
  return count;
}

Device Runtime::device(int index) const { return shared_->gpu_engine(index).device(); }

Device Runtime::target(const Profile& profile) const { return shared_->profile_engine(profile).device(); }

Device Runtime::target(std::string_view name) const {
  const std::vector<Profile> profiles = parse_targets(name);
  if (profiles.size() != 1) {
    throw Error(ErrorCode::invalid_argument,
                text::cat("'", name, "' names ", profiles.size(), " targets; pass each of parse_targets() in turn"));
  }
  return target(profiles.front());
}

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
