#include "jit/selector.hpp"

#include <algorithm>

#include "jit/shared.hpp"
#include "jit/shortcut.hpp"
#include "platform/text.hpp"
#include "target/features.hpp"
#include "target/gpus.hpp"

namespace kiln::jit {
namespace {

using text::cat;
using Kind = Objection::Kind;

bool is_own_cubin(const target::Target& target, const target::Destination& destination) {
  return !target.is_ptx() && target.architecture == destination.planned;
}

std::optional<Objection> missing_feature(const Candidate& candidate, const Assignment& assignment,
                                         const target::Destination& destination) {
  for (const Feature need : candidate.needs) {
    if (target::assembles(need, assignment.target, assignment.version())) continue;
    const std::string lack = cat("needs ", name(need), ", which NVRTC ", target::version_name(assignment.version()),
                                 " does not have for ", assignment.target.name());
    if (destination.planned != destination.actual) return Objection{Kind::ordinary, lack};
    return Objection{Kind::notable, cat(lack, "; ", upgrade_for(destination))};
  }
  return std::nullopt;
}

/// PTX that later GPUs load too, unless the candidate needs what only this one has.
target::Target ptx_target(const Candidate& candidate, const Assignment& assignment) {
  using Target = target::Target;
  const int architecture = assignment.target.architecture;
  const auto carries_forward = [&](Feature need) {
    return target::assembles(need, {architecture, Target::Kind::plain}, assignment.version());
  };
  return {architecture,
          std::ranges::all_of(candidate.needs, carries_forward) ? Target::Kind::ptx : Target::Kind::specific_ptx};
}

bool has(const Selection& selection, Kind kind) { return std::ranges::count(selection.objections, kind) > 0; }

bool is_empty(const Selection& selection, const Ladder& ladder) {
  return selection.objections.size() == ladder.rungs.size();
}

}  // namespace

Selector::Selector(Shared& shared, Situation situation)
    : shared_(&shared), situation_(std::move(situation)), findings_(shared.store, situation_.profile) {}

std::optional<Selection> Selector::find(const Ladder& ladder) const {
  Selection selection = choose(ladder, true);
  return is_empty(selection, ladder) ? std::nullopt : std::optional(std::move(selection));
}

Selection Selector::select(const Ladder& ladder) const {
  Selection selection = choose(ladder, true);
  if (is_empty(selection, ladder)) give_up(ladder, selection);
  return selection;
}

Selection Selector::best(const Ladder& ladder) const {
  Selection selection = choose(ladder, false);
  if (is_empty(selection, ladder)) give_up(ladder, selection);
  return selection;
}

Selection Selector::choose(const Ladder& ladder, bool needs_code) const {
  const auto tuning = ladder.key.has_value() ? findings_.tuning(ladder) : std::nullopt;
  std::vector<bool> allowed(ladder.rungs.size());
  for (std::size_t i = 0; i < allowed.size(); ++i)
    allowed[i] = i == ladder.preferred || (tuning && ladder.rungs[i].general_name() == tuning->rung);
  if (tuning || ladder.preferred) {
    Selection tuned = walk(ladder, needs_code, allowed);
    if (!is_empty(tuned, ladder)) return tuned;
  }
  return walk(ladder, needs_code, std::vector(allowed.size(), true));
}

Request Selector::request_for(const Candidate& candidate, const Ladder& ladder) const {
  Request request = Request::unread(candidate, ladder.builtin, situation_.profile.capability, shared_->settings.pdl);
  if (ladder.builtin || ladder.disk || !take_shortcut(request, shared_->store, shared_->compilers))
    request.read(ladder.disk ? *ladder.disk : Disk());
  return request;
}

std::optional<Objection> Selector::objection_to(const Rung& rung, const Ladder& ladder, bool needs_code,
                                                Selection& selection) const {
  selection.steps.clear();
  std::optional<Objection> objection = gate(rung, situation_.profile, shared_->settings.precision);
  for (const Candidate& kernel : rung.kernels) {
    if (!objection && needs_code) objection = add_step(kernel, ladder, selection.steps);
  }
  if (objection && rung.specialised) objection->kind = Kind::ordinary;
  if (!objection && rung.uses_cublas && situation_.cublas_problem) {
    if (auto problem = situation_.cublas_problem(); !problem.empty())
      return Objection{Kind::notable, std::move(problem)};
  }
  if (!objection && ladder.key.has_value() && !selection.steps.empty()) {
    if (const std::string fault = findings_.verdict(ladder, rung, selection.compiler()).value_or(""); !fault.empty())
      return Objection{Kind::faulty, cat(fault, "; `kiln check` tries it again, and prints a report for a bug")};
  }
  return objection;
}

Selection Selector::walk(const Ladder& ladder, bool needs_code, const std::vector<bool>& allowed) const {
  Selection selection;
  Plan& plan = selection.plan;
  for (const Rung& rung : ladder.rungs) {
    std::optional<Objection> objection = objection_to(rung, ladder, needs_code, selection);
    const bool could_serve = !objection || objection->kind == Kind::not_cached;
    if (could_serve && !allowed[plan.rejected.size()]) {
      const auto chosen = std::find(allowed.begin(), allowed.end(), true);
      const std::string name = chosen != allowed.end() ? ladder.rungs[chosen - allowed.begin()].general_name() : "";
      objection = {Kind::ordinary, cat("tuning on this GPU has chosen ", name)};
    }
    if (objection) {
      plan.rejected.push_back({rung.name, std::move(objection->reason)});
      selection.objections.push_back(objection->kind);
      continue;
    }
    plan.name = rung.name;
    plan.index = plan.rejected.size();
    plan.precision = rung.precision;
    plan.target = (selection.steps.empty() ? target::exact_target(situation_.profile.capability)
                                           : selection.steps.front().target())
                      .name();
    for (const Candidate& kernel : rung.kernels) plan.shared_bytes = std::max(plan.shared_bytes, kernel.shared_bytes);
    return selection;
  }
  return selection;
}

CodePtr Selector::cached(const Request& request, const Ladder& ladder) const {
  Builder::Wish wish{.destination = situation_.destination(), .only_ptx = ladder.ptx};
  Compilers& compilers = shared_->compilers;
  if (!shared_->settings.compile || !compilers.is_named()) return shared_->builder.find(request, wish);

  // A compiler that was asked for by name is obeyed: what another one made does not count.
  const std::string problem = compilers.problem();
  if (problem.empty()) {
    const auto assignment = compilers.assign(wish.destination, ladder.ptx);
    if (!assignment) return nullptr;
    wish.compiler = assignment->version();
    return shared_->builder.find(request, wish);
  }
  CodePtr code = shared_->builder.find(request, wish);
  if (code) shared_->log.once(LogLevel::warn, cat(problem, ". Only cached kernels can be used."));
  return code;
}

/// For a request that is not cached, and cannot be compiled.
Objection Selector::miss(const Request& request) const {
  if (shared_->settings.compile)
    return {Kind::no_compiler, shared_->compilers.why_none(situation_.destination(), situation_.label)};
  if (!request.cacheable())
    return {Kind::notable, cat("can never be cached, and KILN_COMPILE is never: kiln ", request.sources->unknown())};
  if (const std::string changed = request.builtin ? "" : shared_->builder.why_stale(request); !changed.empty())
    return {Kind::not_cached, cat("was cached before a change of ", changed, ", and KILN_COMPILE is never")};
  return {Kind::not_cached, "is not in the cache, and KILN_COMPILE is never"};
}

std::optional<Objection> Selector::add_step(const Candidate& candidate, const Ladder& ladder,
                                            std::vector<PlannedKernel>& steps) const {
  const target::Destination destination = situation_.destination();
  PlannedKernel step{request_for(candidate, ladder)};
  const auto look_up = [&] {
    step.code = cached(step.request, ladder);
    return step.code && (ladder.ptx || is_own_cubin(step.code->info.target, destination));
  };
  bool is_final = look_up();
  if (!is_final && !step.request.sources) {
    step.request.read({});
    is_final = look_up();
  }
  auto assignment =
      shared_->settings.compile && !is_final ? shared_->compilers.assign(destination, ladder.ptx) : std::nullopt;
  if (step.code) {
    // Code for another GPU stands in only until a compiler that does better is installed.
    if (assignment && fitness(destination, assignment->target) > fitness(destination, step.code->info.target))
      step.assignment = assignment;
  } else if (assignment) {
    if (auto objection = missing_feature(candidate, *assignment, destination)) return objection;
    if (ladder.ptx) assignment->target = ptx_target(candidate, *assignment);
    step.assignment = assignment;
  } else {
    const bool may_borrow = !shared_->settings.compile || !shared_->compilers.is_named();
    if (may_borrow) step.code = shared_->builder.find_for_older_gpu(step.request, {destination, 0, ladder.ptx});
    if (!step.code) return miss(step.request);
    step.borrowed = true;
  }
  steps.push_back(std::move(step));
  return std::nullopt;
}

std::string Selector::cure_for_miss(const Ladder& ladder) const {
  const Profile& profile = situation_.profile;
  const Settings& settings = shared_->settings;
  std::string command = cat("kiln warm --target sm_", profile.capability);
  const auto* known = target::find_architecture(profile.capability);
  if (known == nullptr || profile.capability != situation_.actual_capability) {
    command = "kiln warm";  // only this very GPU will do
  } else {
    if (profile.smpbo != known->smpbo_kib << 10) command += cat(" --smpbo ", profile.smpbo);
    if (profile.driver_version != 0) command += cat(" --driver ", target::version_name(profile.driver_version));
  }
  if (settings.precision != Precision::int8) command += cat(" --precision ", name(settings.precision));
  if (!settings.pdl) command = "KILN_PDL=0 " + command;

  if (settings.record) return cat("Run `", command, " --replay ", *settings.record, "` where NVRTC is installed.");
  if (ladder.builtin && !ladder.needs_record)
    return cat("Run `", command,
               "` where NVRTC is installed; --model FILE.gguf limits it to one model, and "
               "--kv-type K,V adds a KV cache of two formats.");
  return cat("Run the program once with KILN_RECORD=kernels.jsonl, then `", command,
             " --replay kernels.jsonl` where NVRTC is installed.");
}

void Selector::give_up(const Ladder& ladder, const Selection& selection) const {
  const std::vector<Rejection>& rejected = selection.plan.rejected;
  if (rejected.empty()) throw Error(ErrorCode::invalid_argument, "no candidate was given");
  for (std::size_t i = 0; i < rejected.size(); ++i) {
    if (selection.objections[i] == Kind::no_compiler) throw Error(ErrorCode::no_compiler, rejected[i].reason);
  }
  std::string message = cat(situation_.label, " cannot run ", ladder.subject, ":");
  for (const Rejection& rejection : rejected) message += cat("\n  ", rejection.name, ": ", rejection.reason);
  if (!has(selection, Kind::not_cached)) throw Error(ErrorCode::refused, message);
  throw Error(ErrorCode::not_cached, cat(message, "\n", cure_for_miss(ladder)));
}

void Selector::announce_steps_down(const Ladder& ladder, const Selection& selection) const {
  const Plan& plan = selection.plan;
  std::string ordinary;
  std::string notable;
  for (std::size_t i = 0; i < plan.rejected.size(); ++i) {
    (selection.objections[i] == Kind::ordinary ? ordinary : notable) +=
        cat("\n  ", plan.rejected[i].name, ": ", plan.rejected[i].reason);
  }
  if (has(selection, Kind::not_cached)) notable += cat('\n', cure_for_miss(ladder));
  const std::string choice = cat(situation_.label, " uses ", plan.name, " for ", ladder.subject, ", and not");
  if (!ordinary.empty()) shared_->log.once(LogLevel::info, choice + ordinary);
  if (!notable.empty()) shared_->log.once(LogLevel::warn, choice + notable);
}

void Selector::announce_stand_ins(const Ladder& ladder, const Selection& selection) const {
  const target::Destination destination = situation_.destination();
  for (const PlannedKernel& step : selection.steps) {
    if (ladder.ptx || is_own_cubin(step.target(), destination)) continue;
    const std::string code =
        cat(situation_.label, " runs ", step.target().name(), step.target().is_ptx() ? " PTX" : " code", " from NVRTC ",
            target::version_name(step.compiler()));
    if (destination.planned != destination.actual) {
      shared_->log.once(LogLevel::info, code);
    } else if (step.borrowed || step.target().architecture == destination.planned) {
      const std::string cure =
          shared_->settings.compile ? upgrade_for(destination) : cat("warm the cache for sm_", destination.planned);
      shared_->log.once(LogLevel::warn, cat(code, ", since the cache has no cubin of its own; for full speed, ", cure));
    } else {
      shared_->log.once(LogLevel::warn,
                        cat(code, ", which does not know it; for full speed, ", upgrade_for(destination)));
    }
  }
}

}  // namespace kiln::jit
