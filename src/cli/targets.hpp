#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "kiln/warm.hpp"

namespace kiln::cli {

/// The options that say which GPU to run on, and within what bounds.
struct DeviceArguments {
  std::optional<std::string> device;
  std::optional<std::string> smpbo;
  std::optional<std::string> precision;

  void declare(std::vector<Option>& options);
  [[nodiscard]] Options runtime_options() const;
  [[nodiscard]] int device_index() const;
};

/// Those, and the options that name GPUs which need not be in this machine.
struct TargetArguments : DeviceArguments {
  std::vector<std::string> targets;
  std::optional<std::string> profile;
  std::optional<std::string> driver;
  bool strict = false;

  enum class Default { first_gpu, every_gpu };

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  void declare(std::vector<Option>& options);
  [[nodiscard]] std::vector<Device> devices(const Runtime& runtime, Default unless_named) const;
};

/// The targets that a command could not serve.
class SkippedTargets {
 public:
  SkippedTargets(std::size_t target_count, bool strict) : target_count_(target_count), strict_(strict) {}

  /// Prints the reason: as a warning if there are other targets.
  void add(const WarmResult::Skipped& skipped, Status cause = Status::refused);

  /// Runs `work`, and adds the device if that throws. Only a refusal leaves the command's status at 0.
  void attempt(const Device& device, const std::function<void()>& work);

  /// Adds "skipped_targets" and their reasons to the command's document.
  [[nodiscard]] Outcome outcome(Json::Object document) const;

 private:
  std::size_t target_count_;
  bool strict_;
  bool failed_ = false;
  std::vector<std::string> targets_;
  std::vector<std::string> reasons_;
};

/// "sm_86".
std::string architecture_of(const Profile& profile);

}  // namespace kiln::cli
