#include "jit/shared.hpp"

#include <array>

#include "cuda/search.hpp"
#include "jit/engine.hpp"
#include "platform/text.hpp"
#include "target/gpus.hpp"

namespace kiln::jit {
namespace {

using text::cat;

Profile detect(const cuda::Gpu& gpu, int index, Log& log) {
  std::array<char, 256> name{};
  gpu.driver().device_name(name.data(), name.size() - 1, gpu.device());
  const int capability = gpu.capability();
  const int reported = gpu.attribute(capability >= 70 ? CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
                                                      : CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
  Profile profile{.name = name.data(),
                  .capability = capability,
                  .smpbo = target::sensible_smpbo(capability, reported),
                  .multiprocessors = gpu.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                  .tensor_cores = target::has_tensor_cores(capability, name.data()),
                  .driver_version = gpu.driver().version()};
  const std::string label = cat("GPU ", index, " (", profile.name, ", sm_", capability, ")");
  if (profile.smpbo != reported) {
    log.write(LogLevel::warn, cat("the driver reports ", reported, " bytes of shared memory a block (smpbo) for ",
                                  label, ", which cannot be; kiln takes ", profile.smpbo, ". Update the driver."));
  }
  if (target::find_architecture(capability) == nullptr && capability > target::architectures().front().capability) {
    log.write(LogLevel::warn, cat(label, " is newer than this kiln, and gets only the features that carry forward"));
  }
  return profile;
}

/// Applies KILN_TARGET.
void pretend(Profile& profile, const Profile& older) {
  if (older.capability > profile.capability) {
    throw Error(ErrorCode::invalid_argument, cat("KILN_TARGET asks for ", older.name, ", but ", profile.name, " is sm_",
                                                 profile.capability, " and can only stand in for an older GPU"));
  }
  profile.capability = older.capability;
  profile.smpbo = std::min(profile.smpbo, older.smpbo);
  profile.tensor_cores = profile.tensor_cores && older.tensor_cores;
}

}  // namespace

Shared::Shared(const Options& options, Machine machine)
    : settings(options),
      log(settings.log_level, options.log),
      store(cache::configure(options, [this](std::string_view text) { log.write(LogLevel::warn, text); })),
      compilers(
          settings.nvrtc, [this] { return library_folders(); }, store),
      builder(store, compilers, log),
      recorder(settings.record, compilers, log),
      machine_(std::move(machine)) {}

Shared::~Shared() = default;

std::vector<std::filesystem::path> Shared::library_folders() const {
  return machine_.folders ? *machine_.folders : cuda::library_folders();
}

std::vector<std::filesystem::path> Shared::cublas_libraries() const {
  return cuda::find_libraries(library_folders(), cuda::file_prefix("cublas"));
}

std::shared_ptr<const cuda::Driver> Shared::driver() {
  const std::scoped_lock lock(mutex_);
  try {
    if (!driver_ && !driver_error_) driver_ = std::make_shared<cuda::Driver>(machine_.driver);
  } catch (const Error& error) {
    driver_error_ = error;
  }
  if (driver_error_) throw Error(*driver_error_);
  return driver_;
}

Engine& Shared::gpu_engine(int index) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = gpus_.find(index); found != gpus_.end()) return *found->second;
  int count = 0;
  driver()->device_count(&count);
  if (index < 0 || index >= count) {
    throw Error(ErrorCode::no_device, cat("there is no GPU ", index, ": the driver sees ", count,
                                          ", numbered from 0; check nvidia-smi and CUDA_VISIBLE_DEVICES"));
  }
  auto gpu = std::make_shared<cuda::Gpu>(driver(), index);
  Profile profile = detect(*gpu, index, log);
  if (settings.target) pretend(profile, *settings.target);
  profile.smpbo = std::min(profile.smpbo, settings.smpbo.value_or(profile.smpbo));
  return *gpus_.emplace(index, std::make_unique<Engine>(*this, profile, std::move(gpu))).first->second;
}

Engine& Shared::profile_engine(Profile profile) {
  if (profile.capability < 10 || profile.capability > 999 || profile.smpbo < 0 || profile.multiprocessors < 0 ||
      profile.driver_version < 0) {
    throw Error(ErrorCode::invalid_argument,
                cat("no GPU has the profile '", profile.name, "': capability ", profile.capability, ", smpbo ",
                    profile.smpbo, ", ", profile.multiprocessors, " multiprocessors, driver ", profile.driver_version));
  }
  if (profile.smpbo == 0) profile.smpbo = target::sensible_smpbo(profile.capability, 0);
  if (profile.name.empty()) profile.name = cat("sm_", profile.capability);
  profile.smpbo = std::min(profile.smpbo, settings.smpbo.value_or(profile.smpbo));
  const std::pair place(profile.capability, profile.smpbo);
  const std::scoped_lock lock(mutex_);
  for (auto [known, end] = profiles_.equal_range(place); known != end; ++known) {
    if (known->second->profile() == profile) return *known->second;
  }
  return *profiles_.emplace(place, std::make_unique<Engine>(*this, profile, nullptr))->second;
}

}  // namespace kiln::jit
