#include "cli/targets.hpp"

#include <algorithm>

#include "cli/profile_file.hpp"
#include "cli/values.hpp"
#include "platform/file.hpp"

namespace kiln::cli {
namespace {

std::vector<Device> installed_devices(const Runtime& runtime, int first, int count) {
  try {
    std::vector<Device> devices;
    devices.reserve(count);
    for (int i = 0; i < count; ++i) devices.push_back(runtime.device(first + i));
    return devices;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::no_driver && error.code() != ErrorCode::no_device) throw;
    throw Error(error.code(), text::cat(error.what(),
                                        "\nFor a GPU that is not here, give --target (such as sm_86, or "
                                        "all) or --profile."));
  }
}

}  // namespace

void DeviceArguments::declare(std::vector<Option>& options) {
  options.push_back({"--device", "N", &device, "A GPU of this machine, counted from 0"});
  options.push_back({"--smpbo", "BYTES", &smpbo, "Allow a block only this much shared memory"});
  options.push_back({"--precision", "CLASS", &precision, "The lowest class allowed: f16, int8 (default) or fp4"});
}

Options DeviceArguments::runtime_options() const {
  Options options;
  if (smpbo) options.smpbo = parse_bytes("--smpbo", *smpbo);
  if (precision) options.precision = parse_precision(*precision);
  return options;
}

int DeviceArguments::device_index() const { return device ? parse_count("--device", *device, 0) : 0; }

void TargetArguments::declare(std::vector<Option>& options) {
  options.push_back({"--target", "T[,T...]", &targets, "GPUs by architecture, such as sm_86, 8.9 or all"});
  options.push_back({"--profile", "FILE", &profile, "GPUs as `kiln doctor --json` wrote them"});
  options.push_back({"--driver", "VERSION", &driver, "The driver that must load the code, such as 570 or 12.8"});
  options.push_back({"--strict", "", &strict, "Exit with 3 if any target cannot be served"});
  DeviceArguments::declare(options);
}

std::vector<Device> TargetArguments::devices(const Runtime& runtime, Default unless_named) const {
  if (device && (profile || !targets.empty())) wrong_usage("give either --device, or --target and --profile");
  const int driver_version = driver ? parse_driver_version(*driver) : 0;

  std::vector<Profile> profiles;
  const std::string list = text::join(items_of("--target", targets), ",");
  const bool is_native = text::lower(list) == "native" && !profile;
  if (!targets.empty() && !is_native) profiles = parse_targets(list);
  if (profile) {
    const auto read = read_profiles(platform::path_of(*profile));
    profiles.insert(profiles.end(), read.begin(), read.end());
  }
  if (profiles.empty()) {
    const bool every = !device && unless_named == Default::every_gpu;
    auto installed = installed_devices(runtime, device_index(), every ? std::max(runtime.device_count(), 1) : 1);
    if (!driver) return installed;
    for (const Device& gpu : installed) profiles.push_back(gpu.profile());
  }

  std::vector<Device> devices;
  for (auto named = profiles.begin(); named != profiles.end(); ++named) {
    if (driver) named->driver_version = driver_version;
    if (std::find(profiles.begin(), named, *named) == named) devices.push_back(runtime.target(*named));
  }
  return devices;
}

void SkippedTargets::add(const WarmResult::Skipped& skipped, Status cause) {
  targets_.push_back(skipped.target);
  reasons_.push_back(skipped.reason);
  failed_ = failed_ || cause != Status::refused;
  if (target_count_ == 1) {
    complain(skipped.reason);
  } else {
    (cause == Status::refused ? warn : complain)(text::cat("skipped ", skipped.target, ": ", skipped.reason));
  }
}

void SkippedTargets::attempt(const Device& device, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    // These would be the same for every target.
    if (error.code() == ErrorCode::invalid_argument || error.code() == ErrorCode::bad_file) throw;
    add({architecture_of(device.profile()), error.what()}, status_of(error.code()));
  }
}

Outcome SkippedTargets::outcome(Json::Object document) const {
  document.emplace_back("skipped_targets", targets_);
  document.emplace_back("skipped_reasons", reasons_);
  const bool refused = !targets_.empty() && (strict_ || targets_.size() >= target_count_);
  if (failed_) return {std::move(document), Status::failed};
  return {std::move(document), refused ? Status::refused : Status::done};
}

std::string architecture_of(const Profile& profile) { return text::cat("sm_", profile.capability); }

}  // namespace kiln::cli
