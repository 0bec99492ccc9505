#include "cli/explain.hpp"

#include "cli/attention_arguments.hpp"
#include "jit/selector.hpp"
#include "trial/first_use.hpp"

namespace kiln::cli {
namespace {

struct Basis {
  const char *word, *sentence;
};

Basis basis_of(const Device& device, const Plan& plan, const std::optional<jit::Ladder>& ladder) {
  const auto tuning = ladder ? jit::Engine::of(device)->selector().findings().tuning(*ladder) : std::nullopt;
  if (tuning && tuning->measured && tuning->rung == plan.name) return {"measured", "measured on this model of GPU"};
  if (trial::is_known(device.profile())) return {"table", "from kiln's own table, which was measured on Hopper"};
  return {"guessed", ladder ? "guessed; `kiln tune` measures it" : "guessed"};
}

Json report(const Profile& profile, const Plan& plan, const Basis& basis, const Console& console) {
  console.line(plan.target, ", ", profile.smpbo, " bytes of shared memory a block");
  Json::Array rejected;
  for (const auto& [rung, reason] : plan.rejected) {
    console.line("  rejected  ", rung, ": ", reason);
    rejected.emplace_back(Json::Object{{"name", rung}, {"reason", reason}});
  }
  console.line("  chosen    ", plan.name, " (", name(plan.precision), " class, ", plan.shared_bytes,
               " bytes of shared memory)");
  console.line("            ", basis.sentence);
  return Json::Object{
      {"target", plan.target},
      {"smpbo", profile.smpbo},
      {"chosen",
       Json::Object{{"name", plan.name}, {"shared_bytes", plan.shared_bytes}, {"precision", name(plan.precision)}}},
      {"basis", basis.word},
      {"rejected", std::move(rejected)}};
}

}  // namespace

Outcome explain_plans(const TargetArguments& arguments, const Console& console,
                      const std::function<Plan(const Device&)>& plan_for,
                      const std::function<jit::Ladder(const Profile&)>& tuned_ladder) {
  const Runtime runtime(arguments.runtime_options());
  const auto devices = arguments.devices(runtime, TargetArguments::Default::first_gpu);
  Json::Array plans;
  SkippedTargets skipped(devices.size(), arguments.strict);
  for (const Device& device : devices) {
    skipped.attempt(device, [&] {
      const Plan plan = plan_for(device);
      const auto ladder = tuned_ladder ? std::optional(tuned_ladder(device.profile())) : std::nullopt;
      plans.push_back(report(device.profile(), plan, basis_of(device, plan, ladder), console));
    });
  }
  return skipped.outcome({{"plans", std::move(plans)}});
}

Command explain_command() {
  return {.name = "explain",
          .help = "Show which kernel an operation gets, and why not the others",
          .subcommands = {explain_matmul_command(), explain_attention_command()}};
}

}  // namespace kiln::cli
