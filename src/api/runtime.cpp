#include "kiln/runtime.hpp"

#include "jit/engine.hpp"
#include "jit/shared.hpp"
#include "ops/scratch_pool.hpp"
#include "platform/process.hpp"
#include "platform/text.hpp"
#include "trial/fastest.hpp"
#include "trial/first_use.hpp"

namespace kiln {

void Device::release_scratch(Stream captured) const {
  auto& pool = engine_->extension<ops::ScratchPool>();
  pool.release_uncaptured();
  if (captured != nullptr) pool.release(captured);
}

Kernel Device::fastest(const std::vector<Candidate>& candidates, std::string_view problem, Stream stream,
                       const std::function<void(const Kernel&)>& launch) const {
  return trial::fastest(*engine_, candidates, problem, stream, launch);
}

Runtime::Runtime(const Options& options) : shared_(std::make_shared<jit::Shared>(options, jit::Machine{})) {
  platform::keep_loaded();
  shared_->try_ladder = trial::before_first_use;
}

void Runtime::add_cache(std::span<const std::byte> entries) const {
  for (std::string_view rest(reinterpret_cast<const char*>(entries.data()), entries.size()); !rest.empty();) {
    const auto taken = cache::take_entry(rest);
    if (!taken) {
      throw Error(ErrorCode::bad_file,
                  text::cat("the embedded cache is damaged from byte ", entries.size() - rest.size(),
                            " on; pass all that kiln_warm_kernels(EMBED) wrote"));
    }
    shared_->store.add_readonly(taken->first, taken->second);
  }
}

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

}  // namespace kiln
