#include "kiln/diagnosis.hpp"

#include "jit/engine.hpp"
#include "jit/selector.hpp"
#include "jit/shared.hpp"
#include "platform/text.hpp"
#include "target/features.hpp"
#include "target/gpus.hpp"

namespace kiln {
namespace {

void examine(jit::Engine& engine, Diagnosis::Gpu& gpu) {
  const jit::Situation& situation = engine.selector().situation();
  const target::Destination destination = situation.destination();
  jit::Compilers& compilers = engine.shared().compilers;
  gpu.profile = engine.profile();
  gpu.cublas_problem = situation.cublas_problem();
  if (gpu.cublas_problem.empty()) gpu.cublas = engine.blas().file();

  const auto assignment = compilers.assign(destination);
  if (!assignment) {
    gpu.problem = compilers.why_none(destination, situation.label);
    return;
  }
  gpu.target = assignment->target.name();
  gpu.compiler = target::version_name(assignment->version());
  for (const target::FeatureRule& rule : target::feature_rules()) {
    if (target::why_absent(rule.feature, gpu.profile).empty() &&
        target::assembles(rule.feature, assignment->target, assignment->version())) {
      gpu.features.push_back(rule.feature);
    }
  }
  const target::Target exact = target::exact_target(destination.actual);
  if (destination.planned == destination.actual && assignment->target != exact) {
    gpu.problem = text::cat("NVRTC ", gpu.compiler, " does not know ", exact.name(), "; for full speed, ",
                            upgrade_for(destination));
  }
}

}  // namespace

Diagnosis diagnose(const Runtime& runtime) {
  jit::Shared& shared = jit::Shared::of(runtime);
  Diagnosis found;
  found.cache_dir = shared.store.config().folder.value_or("");
  found.cache_readonly = shared.store.config().readonly;
  found.cublas = shared.cublas_libraries();
  found.compiler_problem = shared.compilers.problem();
  for (const auto& compiler : shared.compilers.all()) {
    const target::Abilities& abilities = compiler->abilities();
    found.compilers.push_back({compiler->file(), abilities.version != 0 ? target::version_name(abilities.version) : "",
                               abilities.architectures, compiler->problem()});
  }
  try {
    found.driver_version = shared.driver()->version();
  } catch (const Error& error) {
    found.driver_problem = error.what();
  }
  for (int index = 0; index < runtime.device_count(); ++index) {
    Diagnosis::Gpu& gpu = found.gpus.emplace_back();
    gpu.index = index;
    try {
      examine(shared.gpu_engine(index), gpu);
    } catch (const Error& error) {
      gpu.problem = error.what();
    }
  }
  return found;
}

}  // namespace kiln
