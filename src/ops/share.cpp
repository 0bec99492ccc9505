#include "ops/share.hpp"

#include <algorithm>
#include <array>

#include "jit/lazy.hpp"

namespace kiln::ops {
namespace {

struct Shares {
  explicit Shares(jit::Engine& /*engine*/) {}
  jit::LazyMap<cuda::ContextId, int> of_contexts;
  jit::LazyMap<int, Profile> profiles;
};

/// The driver's CUdevResource, with room for later versions.
struct alignas(16) MultiprocessorResource {
  static constexpr int type = 1;

  std::array<std::byte, 96> header;
  unsigned count;
  std::array<std::byte, 412> rest;
};

/// 0 unless the stream belongs to a green context, which need not be the current one.
int green_share(const cuda::Driver& driver, Stream stream) {
  void* green = nullptr;
  if (driver.stream_green_context.unchecked(stream, &green) != CUDA_SUCCESS || green == nullptr) return 0;
  MultiprocessorResource resource{};
  driver.green_context_resource(green, &resource, MultiprocessorResource::type);
  return static_cast<int>(resource.count);
}

/// MPS limits a context in two ways: its share of threads shows in the attribute, and its affinity has a call.
int context_share(const cuda::Gpu& gpu) {
  const int count = gpu.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  CUexecAffinityParam affinity{};
  const bool limited =
      gpu.driver().context_affinity.unchecked(&affinity, CU_EXEC_AFFINITY_TYPE_SM_COUNT) == CUDA_SUCCESS &&
      affinity.param.smCount.val > 0;
  return limited ? std::min(count, static_cast<int>(affinity.param.smCount.val)) : count;
}

}  // namespace

const Profile& profile_on(jit::Engine& engine, Stream stream) {
  auto& shares = engine.extension<Shares>();
  int count = green_share(engine.driver(), stream);
  if (count == 0) count = shares.of_contexts.get(engine.enter().id(), [&] { return context_share(*engine.gpu()); });
  if (count == engine.profile().multiprocessors) return engine.profile();
  return shares.profiles.get(count, [&] {
    Profile profile = engine.profile();
    profile.multiprocessors = count;
    return profile;
  });
}

}  // namespace kiln::ops
