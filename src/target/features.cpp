#include "target/features.hpp"

#include <algorithm>
#include <climits>

#include "platform/text.hpp"
#include "target/gpus.hpp"

namespace kiln::target {
namespace {

using text::cat;

// tests/target/probe_test.cpp assembles each instruction for each target and compares.
constexpr auto rules = std::to_array<FeatureRule>({
    {Feature::f16_math, "f16_math", 53, 0, false, false, 0},
    {Feature::dp4a, "dp4a", 61, 0, false, false, 0},
    {Feature::mma_k8, "mma_k8", 75, 0, false, true, 0},
    {Feature::mma_k16, "mma_k16", 80, 0, false, true, 0},
    {Feature::cp_async, "cp_async", 80, 0, false, false, 0},
    {Feature::mbarrier, "mbarrier", 80, 0, false, false, 0},
    {Feature::mma_fp8, "mma_fp8", 89, 0, false, true, 12040},
    {Feature::cluster, "cluster", 90, 0, false, false, 11080},
    {Feature::bulk_copy, "bulk_copy", 90, 0, false, false, 12000},
    {Feature::setmaxnreg, "setmaxnreg", 90, 0, true, false, 12000},
    {Feature::wgmma, "wgmma", 90, 90, true, true, 12000},
    {Feature::tcgen05, "tcgen05", 100, 110, true, true, 12080},
    {Feature::block_scaled_mma, "block_scaled_mma", 120, 121, true, true, 12080},
    {Feature::cvt_e2m1, "cvt_e2m1", 100, 0, true, false, 12080},
});

}  // namespace

std::span<const FeatureRule> feature_rules() { return rules; }

const FeatureRule& rule_of(Feature feature) {
  const auto found = std::ranges::find(rules, feature, &FeatureRule::feature);
  if (found == rules.end())
    throw Error(ErrorCode::invalid_argument, cat("no feature has the number ", static_cast<int>(feature)));
  return *found;
}

bool assembles(Feature feature, const Target& target, int compiler_version) {
  const FeatureRule& rule = rule_of(feature);
  const bool suffixed = target.kind != Target::Kind::plain && target.kind != Target::Kind::ptx;
  return target.architecture >= rule.first_architecture &&
         (rule.last_architecture == 0 || target.architecture <= rule.last_architecture) &&
         (suffixed || !rule.needs_suffix) && compiler_version >= rule.first_compiler;
}

bool has_volta_mma(const Profile& profile) { return profile.capability == 70 || profile.capability == 72; }

std::string targets_with(const FeatureRule& rule) {
  if (!rule.needs_suffix) return cat("sm_", rule.first_architecture, " or later");
  std::vector<std::string> names;
  for (const Architecture& architecture : architectures()) {
    const Target target = exact_target(architecture.capability);
    if (assembles(rule.feature, target, INT_MAX)) names.push_back(target.name());
  }
  return text::join(names, ", ");
}

std::string why_absent(Feature feature, const Profile& profile) {
  const FeatureRule& rule = rule_of(feature);
  const Target target = exact_target(profile.capability);
  if (!assembles(feature, target, INT_MAX)) {
    return cat("needs ", rule.name, " (", targets_with(rule), "), which ", target.name(), " lacks");
  }
  if (rule.needs_tensor_cores && !profile.tensor_cores) {
    return cat("needs ", rule.name, ", but ", profile.name, " has no tensor cores");
  }
  if (profile.driver_version != 0 && profile.driver_version / 1000 < rule.first_compiler / 1000) {
    return cat("needs ", rule.name, " and so driver ", first_driver_release(rule.first_compiler),
               ", but this driver runs only CUDA ", version_name(profile.driver_version));
  }
  return {};
}

}  // namespace kiln::target

namespace kiln {

std::string_view name(Feature feature) { return target::rule_of(feature).name; }

Feature parse_feature(std::string_view text) {
  std::string wanted = text::lower(text::trim(text));
  std::ranges::replace_if(
      wanted, [](char c) { return c == '-' || c == '.'; }, '_');
  std::vector<std::string_view> known;
  for (const target::FeatureRule& rule : target::feature_rules()) {
    if (rule.name == wanted) return rule.feature;
    known.push_back(rule.name);
  }
  throw Error(ErrorCode::invalid_argument,
              text::cat("unknown feature '", text, "'; kiln knows ", text::join(known, ", ")));
}

}  // namespace kiln
