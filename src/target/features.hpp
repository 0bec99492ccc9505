#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "kiln/profile.hpp"
#include "target/target.hpp"

namespace kiln::target {

/// Where an instruction exists. Newer is not a superset: some exist only for a few architectures.
struct FeatureRule {
  Feature feature;
  std::string_view name;
  int first_architecture;
  int last_architecture;  ///< 0 if all later ones have it
  bool needs_suffix;      ///< only `a` and `f` targets have it
  bool needs_tensor_cores;
  int first_compiler;
};

std::span<const FeatureRule> feature_rules();
const FeatureRule& rule_of(Feature feature);

/// Whether the instruction assembles for this target with this NVRTC.
bool assembles(Feature feature, const Target& target, int compiler_version);

/// "sm_80 or later", or "sm_120a, sm_121a".
std::string targets_with(const FeatureRule& rule);

/// Why no compiler can give this GPU the feature; empty if one can.
std::string why_absent(Feature feature, const Profile& profile);

/// Programmatic dependent launch.
inline bool has_pdl(int architecture) { return architecture >= 90; }

/// mma.m8n8k4, which is no Feature: later GPUs assemble it too, but run it slowly.
[[nodiscard]] bool has_volta_mma(const Profile& profile);

}  // namespace kiln::target
