#include "cli/explain.hpp"

#include "cli/attention_arguments.hpp"

namespace kiln::cli {
namespace {

Json report(const Profile& profile, const Plan& plan, const Console& console) {
  console.line(plan.target, ", ", profile.smpbo, " bytes of shared memory a block");
  Json::Array rejected;
  for (const auto& [rung, reason] : plan.rejected) {
    console.line("  rejected  ", rung, ": ", reason);
    rejected.emplace_back(Json::Object{{"name", rung}, {"reason", reason}});
  }
  console.line("  chosen    ", plan.name, " (", name(plan.precision), " class, ", plan.shared_bytes,
               " bytes of shared memory)");
  return Json::Object{
      {"target", plan.target},
      {"smpbo", profile.smpbo},
      {"chosen",
       Json::Object{{"name", plan.name}, {"shared_bytes", plan.shared_bytes}, {"precision", name(plan.precision)}}},
      {"rejected", std::move(rejected)}};
}

}  // namespace

Outcome explain_plans(const TargetArguments& arguments, const Console& console,
                      const std::function<Plan(const Device&)>& plan_for) {
  const Runtime runtime(arguments.runtime_options());
  const auto devices = arguments.devices(runtime, TargetArguments::Default::first_gpu);
  Json::Array plans;
  SkippedTargets skipped(devices.size(), arguments.strict);
  for (const Device& device : devices) {
    skipped.attempt(device, [&] { plans.push_back(report(device.profile(), plan_for(device), console)); });
  }
  return skipped.outcome({{"plans", std::move(plans)}});
}

Command explain_command() {
  return {.name = "explain",
          .help = "Show which kernel an operation gets, and why not the others",
          .subcommands = {explain_matmul_command(), explain_attention_command()}};
}

}  // namespace kiln::cli
