#include "jit/warm_plan.hpp"

#include <algorithm>
#include <span>

#include "jit/module.hpp"
#include "jit/shared.hpp"
#include "platform/text.hpp"
#include "target/features.hpp"
#include "target/gpus.hpp"

namespace kiln::jit {
namespace {

using text::cat;

/// What the best rungs ask of a compiler.
struct Needs {
  std::set<Feature> features;
  bool toolkit_headers = false;
};

bool needs_toolkit(const Candidate& kernel, const Ladder& ladder) {
  return Sources(kernel, false, ladder.disk ? *ladder.disk : Disk()).reaches_outside();
}

Needs needs_of_best_rungs(const Shared& shared, const Profile& profile, const std::vector<Ladder>& ladders) {
  Needs needs;
  for (const Ladder& ladder : ladders) {
    const auto passes = [&](const Rung& rung) { return !gate(rung, profile, shared.settings.precision); };
    const auto best = std::ranges::find_if(ladder.rungs, passes);
    if (best == ladder.rungs.end()) continue;
    for (const Candidate& kernel : best->kernels) {
      needs.features.insert(kernel.needs.begin(), kernel.needs.end());
      needs.toolkit_headers |= !ladder.builtin && needs_toolkit(kernel, ladder);
    }
  }
  return needs;
}

std::string label_of(const Request& request, const Ladder& ladder) {
  return cat("sm_", request.capability, ": ", request.name, " (", ladder.subject, ")");
}

/// Code from an older CUDA loads on more drivers. This is the driver version that limits the choice to the oldest
/// installed major that builds all that the newest does; 0 if that is the newest.
int oldest_sufficient_driver(Compilers& compilers, target::Destination destination, const Needs& needs) {
  const auto newest = compilers.assign(destination);
  for (int major = 11; newest && major < newest->version() / 1000; ++major) {
    destination.driver_version = 1000 * major + 990;
    const auto older = compilers.assign(destination);
    const auto keeps = [&](Feature need) {
      return target::assembles(need, older->target, older->version()) ||
             !target::assembles(need, newest->target, newest->version());
    };
    if (!older || older->target.architecture != newest->target.architecture) continue;
    const bool loses_headers = older->compiler->include_dirs.empty() && !newest->compiler->include_dirs.empty();
    if (needs.toolkit_headers && loses_headers) continue;
    if (std::ranges::all_of(needs.features, keeps)) return destination.driver_version;
  }
  return 0;
}

/// Adds to the result's size and lowest driver.
void count_code(const Code& code, WarmResult& result) {
  const bool is_ptx = code.info.target.is_ptx();
  const int release = is_ptx ? target::first_driver_release_for_ptx(code.info.compiler)
                             : target::first_driver_release(code.info.compiler);
  result.bytes += code.image.size();
  result.lowest_driver = std::max(result.lowest_driver, release);
}

}  // namespace

Builder::Built WarmPlan::Job::build(std::size_t threads) const {
  const auto by = [&](const Assignment& assignment) {
    return shared->builder.build(step.request, assignment, Builder::Urgency::background, threads);
  };
  try {
    return by(*step.assignment);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::compile_failed || !newest) throw;
  }
  Builder::Built built = by({newest->compiler, step.target().is_ptx() ? step.target() : newest->target});
  shared->log.once(LogLevel::warn, cat(label, " does not compile with NVRTC ", target::version_name(step.compiler()),
                                       ", so it is built with ", target::version_name(newest->version()),
                                       ", and needs a newer driver"));
  return built;
}

void WarmPlan::add(Engine& engine, const Catalogue& catalogue) {
  Shared& shared = engine.shared();
  Situation situation = engine.selector().situation();
  Profile card = engine.profile();
  const std::vector<Ladder> ladders = catalogue(card);
  if (card.driver_version == 0 && !check_ && shared.settings.compile) {
    situation.profile.driver_version =
        oldest_sufficient_driver(shared.compilers, situation.destination(), needs_of_best_rungs(shared, card, ladders));
  }
  const std::size_t first_job = jobs.size();
  for (const Ladder& ladder : ladders) add_ladder(shared, situation, ladder);
  if (situation.profile.driver_version != card.driver_version) {
    for (Job& job : std::span(jobs).subspan(first_job)) {
      if (!job.step.request.builtin) job.newest = shared.compilers.assign(engine.selector().situation().destination());
    }
  }

  if (engine.has_gpu() || !card.tensor_cores || !target::some_lack_tensor_cores(card.capability)) return;
  card.tensor_cores = situation.profile.tensor_cores = false;
  for (const Ladder& ladder : catalogue(card)) {
    // Such a card may have no rung of a user's ladder, and that is no fault of this target.
    const auto passes = [&](const Rung& rung) { return !gate(rung, card, shared.settings.precision); };
    if (std::ranges::any_of(ladder.rungs, passes)) add_ladder(shared, situation, ladder);
  }
}

void WarmPlan::add_ladder(Shared& shared, const Situation& situation, const Ladder& ladder) {
  const auto add_rung = [&](const Situation& where) {
    const Selector selector(shared, where);
    return check_ ? add_checked(shared, selector, ladder) : add_selected(shared, selector, ladder);
  };
  try {
    const bool uses_cublas = add_rung(situation);
    if (!uses_cublas || situation.cublas_problem) return;
    Situation without_cublas = situation;
    without_cublas.cublas_problem = [] { return "the user may have no cuBLAS"; };
    add_rung(without_cublas);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::no_compiler && error.code() != ErrorCode::refused) throw;
    skip(situation.profile, error.what());
  }
}

/// This and the next return whether the rung uses cuBLAS.
bool WarmPlan::add_selected(Shared& shared, const Selector& selector, const Ladder& ladder) {
  Selection selection = selector.select(ladder);
  selector.announce_stand_ins(ladder, selection);
  if (const std::size_t best = selector.best(ladder).plan.index; best < selection.plan.index) {
    shared.log.once(LogLevel::warn,
                    cat(selector.situation().label, " is warmed with slower kernels, since a faster one ",
                        selection.plan.rejected[best].reason));
  }
  for (PlannedKernel& step : selection.steps) {
    if (!seen_.insert(cat(step.request.key.hex(), step.target().name(), step.compiler())).second) continue;
    Job job{&shared, std::move(step), selector.situation().profile};
    job.label = label_of(job.step.request, ladder);
    if (job.step.assignment) {
      jobs.push_back(std::move(job));
    } else {
      count(job, {job.step.code});
    }
  }
  return ladder.rungs[selection.plan.index].uses_cublas;
}

bool WarmPlan::add_checked(Shared& shared, const Selector& selector, const Ladder& ladder) {
  const Situation& situation = selector.situation();
  const Rung& rung = ladder.rungs[selector.best(ladder).plan.index];
  for (const Candidate& kernel : rung.kernels) {
    Request request = selector.request_for(kernel, ladder);
    if (!request.sources) request.read({});
    if (!seen_.insert(cat(request.key.hex(), situation.profile.driver_version, ladder.ptx ? " ptx" : "")).second)
      continue;
    if (const CodePtr code = shared.builder.find(request, {situation.destination(), 0, ladder.ptx})) {
      require_shared_memory(request, *code, situation.profile.smpbo);
      ++result.cached;
      count_code(*code, result);
    } else {
      result.missing.push_back(label_of(request, ladder));
    }
  }
  return rung.uses_cublas;
}

void WarmPlan::count(const Job& job, const Builder::Built& built) {
  try {
    require_shared_memory(job.step.request, *built.code, job.profile.smpbo);
  } catch (const Error& error) {
    return skip(job.profile, error.what());
  }
  ++(built.compiled ? result.compiled : result.cached);
  count_code(*built.code, result);
  if (job.step.borrowed || !job.step.request.cacheable()) {
    result.missing.push_back(job.label);
  } else {
    wanted_.push_back({&job.shared->builder, {built.code->info, "", built.code->key}, job.label});
  }
}

void WarmPlan::find_lost() {
  for (const Wanted& wanted : wanted_) {
    if (!wanted.builder->is_stored(wanted.code)) result.missing.push_back(wanted.label);
  }
}

void WarmPlan::skip(const Profile& profile, const std::string& reason) {
  const std::string target = cat("sm_", profile.capability);
  if (std::ranges::count(result.skipped, target, &WarmResult::Skipped::target) == 0)
    result.skipped.push_back({target, reason});
}

}  // namespace kiln::jit
