#include "jit/selector.hpp"

#include <algorithm>

#include "jit/shared.hpp"
#include "platform/text.hpp"
#include "target/features.hpp"
#include "target/gpus.hpp"

namespace kiln::jit {
namespace {

using text::cat;
using Kind = Objection::Kind;

bool is_own_cubin(const target::Target& target, const target::Destination& destination) {
  return target.kind != target::Target::Kind::ptx && target.architecture == destination.planned;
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
  if (const auto tuning = ladder.key.has_value() ? findings_.tuning(ladder) : std::nullopt) {
    Selection tuned = walk(ladder, needs_code, tuning->rung);
    if (!is_empty(tuned, ladder)) return tuned;
  }
  return walk(ladder, needs_code, "");
}

Request Selector::request_for(const Candidate& candidate, const Ladder& ladder) const {
  return {candidate, ladder.builtin, situation_.profile.capability, shared_->settings.pdl};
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

Selection Selector::walk(const Ladder& ladder, bool needs_code, const std::string& only) const {
  Selection selection;
  Plan& plan = selection.plan;
  for (const Rung& rung : ladder.rungs) {
    std::optional<Objection> objection = objection_to(rung, ladder, needs_code, selection);
    const bool could_serve = !objection || objection->kind == Kind::not_cached;
    if (could_serve && !only.empty() && rung.general_name() != only)
      objection = {Kind::ordinary, cat("tuning on this GPU has chosen ", only)};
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

CodePtr Selector::cached(const Request& request) const {
  const target::Destination destination = situation_.destination();
  Compilers& compilers = shared_->compilers;
  if (!shared_->settings.compile || !compilers.is_named()) return shared_->builder.find(request, destination, 0);

  // A compiler that was asked for by name is obeyed: what another one made does not count.
  const std::string problem = compilers.problem();
  if (problem.empty()) {
    const auto assignment = compilers.assign(destination);
    return assignment ? shared_->builder.find(request, destination, assignment->version()) : nullptr;
  }
  CodePtr code = shared_->builder.find(request, destination, 0);
  if (code) shared_->log.once(LogLevel::warn, cat(problem, ". Only cached kernels can be used."));
  return code;
}

std::optional<Objection> Selector::add_step(const Candidate& candidate, const Ladder& ladder,
                                            std::vector<PlannedKernel>& steps) const {
  const target::Destination destination = situation_.destination();
  PlannedKernel step{request_for(candidate, ladder)};
  step.code = cached(step.request);
  if (!shared_->settings.compile) {
    if (!step.code) return Objection{Kind::not_cached, "is not in the cache, and KILN_COMPILE is never"};
  } else if (!step.code || !is_own_cubin(step.code->info.target, destination)) {
    // Code for another GPU stands in only until a compiler that does better is installed.
    const auto assignment = shared_->compilers.assign(destination);
    if (!step.code) {
      if (!assignment) return Objection{Kind::no_compiler, shared_->compilers.why_none(destination, situation_.label)};
      if (auto objection = missing_feature(candidate, *assignment, destination)) return objection;
      step.assignment = assignment;
    } else if (assignment && fitness(destination, assignment->target) > fitness(destination, step.code->info.target)) {
      step.assignment = assignment;
    }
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

void Selector::announce_stand_ins(const Selection& selection) const {
  const target::Destination destination = situation_.destination();
  for (const PlannedKernel& step : selection.steps) {
    if (is_own_cubin(step.target(), destination)) continue;
    const std::string code = cat(situation_.label, " runs ", step.target().name(),
                                 step.target().kind == target::Target::Kind::ptx ? " PTX" : " code", " from NVRTC ",
                                 target::version_name(step.compiler()));
    if (destination.planned != destination.actual) {
      shared_->log.once(LogLevel::info, code);
    } else {
      shared_->log.once(LogLevel::warn,
                        cat(code, ", which does not know it; for full speed, ", upgrade_for(destination)));
    }
  }
}

}  // namespace kiln::jit
