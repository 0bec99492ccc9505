#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "jit/builder.hpp"
#include "jit/findings.hpp"
#include "jit/gate.hpp"
#include "jit/ladder.hpp"

namespace kiln::jit {

class Shared;

/// What a rung is chosen for.
struct Situation {
  Profile profile{};
  int actual_capability = 0;                      ///< above the profile's under KILN_TARGET
  std::string label{};                            ///< such as "GPU 1 (Tesla K40, sm_35)"
  std::function<std::string()> cublas_problem{};  ///< without it, cuBLAS is taken to be there

  [[nodiscard]] target::Destination destination() const {
    return {profile.capability, actual_capability, profile.driver_version};
  }
};

/// A kernel of the chosen rung: cached, or to be built.
struct PlannedKernel {
  Request request;
  CodePtr code{};
  std::optional<Assignment> assignment{};
  bool borrowed = false;  ///< the code was cached for an older GPU

  [[nodiscard]] target::Target target() const { return assignment ? assignment->target : code->info.target; }
  [[nodiscard]] int compiler() const { return assignment ? assignment->version() : code->info.compiler; }
};

struct Selection {
  Plan plan;
  std::vector<PlannedKernel> steps;
  std::vector<Objection::Kind> objections;  ///< to each of plan.rejected

  [[nodiscard]] int compiler() const { return steps.empty() ? 0 : steps.front().compiler(); }
};

/// Walks down a ladder. It compiles nothing.
class Selector {
 public:
  Selector(Shared& shared, Situation situation);

  [[nodiscard]] const Situation& situation() const { return situation_; }
  [[nodiscard]] const Findings& findings() const { return findings_; }

  /// The rung that tuning has chosen, or else the first, that passes the gate, is cached or buildable, and has not
  /// failed its check. If there is none, the first of these throws.
  [[nodiscard]] Selection select(const Ladder& ladder) const;
  [[nodiscard]] std::optional<Selection> find(const Ladder& ladder) const;

  /// The first rung that passes the gate, whatever is installed. It has no steps.
  [[nodiscard]] Selection best(const Ladder& ladder) const;

  /// These log, once, each step down, and any code that was compiled for another GPU.
  void announce_steps_down(const Ladder& ladder, const Selection& selection) const;
  void announce_stand_ins(const Ladder& ladder, const Selection& selection) const;

  [[nodiscard]] Request request_for(const Candidate& candidate, const Ladder& ladder) const;

 private:
  /// If no rung will do, each has its objection.
  [[nodiscard]] Selection choose(const Ladder& ladder, bool needs_code) const;
  [[nodiscard]] Selection walk(const Ladder& ladder, bool needs_code, const std::vector<bool>& allowed) const;
  [[nodiscard]] std::optional<Objection> objection_to(const Rung& rung, const Ladder& ladder, bool needs_code,
                                                      Selection& selection) const;
  [[nodiscard]] std::optional<Objection> add_step(const Candidate& candidate, const Ladder& ladder,
                                                  std::vector<PlannedKernel>& steps) const;
  [[nodiscard]] CodePtr cached(const Request& request, const Ladder& ladder) const;
  [[nodiscard]] Objection miss(const Request& request) const;
  [[nodiscard]] std::string cure_for_miss(const Ladder& ladder) const;
  [[noreturn]] void give_up(const Ladder& ladder, const Selection& selection) const;

  Shared* shared_;
  Situation situation_;
  Findings findings_;
};

}  // namespace kiln::jit
