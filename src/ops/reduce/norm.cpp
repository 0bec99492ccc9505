#include "ops/reduce/norm.hpp"

#include "kiln/layers.hpp"
#include "ops/general.hpp"
#include "ops/map/launch.hpp"
#include "ops/recorded.hpp"
#include "reduce/long_norm.cuh"

namespace kiln {
namespace ops {
namespace {

using text::cat;

/// The key of a generated norm.
struct NormKey {
  Expression before, after;
  bool fast;    ///< all rows are aligned f32, and fit in the registers
  bool extras;  ///< it has a residual, a sum or a bias

  [[nodiscard]] jit::Ladder ladder(const Profile& /*profile*/ = {}) const {
    jit::Problem problem{"norm", {{"fast", fast ? 1 : 0}, {"extras", extras ? 1 : 0}}};
    before.record(problem, "before");
    after.record(problem, "after");
    const std::string entry = cat("normalize_between<Access::", fast ? "f32" : "any", extras ? ", true, " : ", false, ",
                                  before.source(), ", ", after.source(), ">");
    return generated_ladder(cat("norm between ", before.description(), " and ", after.description()),
                            view_kernel({"reduce/norm.cuh"}, entry), std::move(problem));
  }

  auto operator<=>(const NormKey&) const = default;
};

Chain both_chains(const Norm& norm) {
  Chain steps = norm.before;
  steps.insert(steps.end(), norm.after.begin(), norm.after.end());
  return steps;
}

/// The chains become launches of their own, with the values in scratch memory in between.
void plan_in_steps(const Norm& norm, Planner& planner) {
  Scratch scratch = planner.scratch();
  const Tensor spare = spare_like(norm.y, scratch);
  Norm bare = norm;
  bare.before = bare.after = {};
  if (!norm.before.empty()) launch_chain(planner, bare.x = spare, norm.x, norm.before, spare);
  if (!norm.after.empty()) bare.y = spare;
  bare.plan(planner);
  if (!norm.after.empty()) launch_chain(planner, norm.y, spare, norm.after, spare);
}

}  // namespace

std::string Norm::name() const {
  return cat(before.empty() ? "" : cat("chain*", before.size(), '+'), if_given(residual, "residual+"), "norm",
             if_given(weight, "+weight"), if_given(bias, "+bias"), after.empty() ? "" : cat("+chain*", after.size()));
}

void Norm::list(Operands& operands) const {
  // The sum may be written before what follows the norm has been read.
  constexpr unsigned early = 1, late = 2;
  operands.writes(y, early | late);
  operands.in_place(sum, {&x, &residual}, early);
  operands.reads({&weight, &bias}, late);
  for (const ChainStep& step : before) operands.reads({&step.operand}, early);
  for (const ChainStep& step : after) operands.reads({&step.operand}, late);
}

void Norm::check() const {
  const Check check("normalize");
  check.tensor("y", y, Types::floats);
  check.tensor("x", x, Types::floats);
  check.shape("x", x, y.sizes);
  check.optional_rows("the residual", residual, y);
  check.optional_rows("the weight", weight, y);
  check.optional_rows("the bias", bias, y);
  check.optional_rows("the sum", sum, y);
  if (given(sum)) check.shape("the sum", sum, y.sizes);
  if (!(epsilon >= 0)) check.fail("epsilon must not be negative");
  const Chain steps = both_chains(*this);
  check_steps(check, steps);
  for (const ChainStep& step : steps) check.optional_rows("an operand", step.operand, y);
  if (steps.size() > most_steps || Expression::of(steps).operands() > most_operands)
    check.fail("its chains are too long");
}

void Norm::plan(Planner& planner) const {
  if (is_empty(y)) return;
  const RowSpace space(Check("normalize"), y);
  const view::NormArguments a{
      .rows = space.rows(),
      .length = space.length(),
      .epsilon = epsilon,
      .statistic = statistic,
      .y = space.repeated(y),
      .x = space.repeated(x),
      .residual = space.repeated(residual),
      .sum = space.repeated(sum),
      .weight = space.repeated(weight),
      .bias = space.repeated(bias),
  };
  bool fast = space.fits_team(view::kMaxHeavyTeam) && space.fast({&a.y, &a.x, &a.residual, &a.sum, &a.weight, &a.bias});
  const bool extras = given(residual) || given(sum) || given(bias);
  const Launch launch = space.in_teams(view::kMaxHeavyTeam);
  const Chain steps = both_chains(*this);
  if (!fast && !extras && !given(weight) && steps.empty() && space.fast({&a.y, &a.x}))
    return planner.launch(view::kLongNorm, {.grid = Dim3(space.rows()), .block = view::kMaxTeam}, a);
  if (steps.empty())
    return planner.launch(!fast ? view::kNormAny : extras ? view::kNormWithExtras : view::kNorm, launch, a);

  std::vector<view::Operand> operands;
  for (const ChainStep& step : steps) {
    if (!given(step.operand)) continue;
    const view::Operand& operand = operands.emplace_back(space.repeated(step.operand));
    fast = fast && (space.fast({&operand}) || (operand.step == 0 && is(step.operand, Format::f32)));
  }
  const jit::Choice& choice = planner.choose(NormKey{Expression::of(before), Expression::of(after), fast, extras});
  if (!is_generated(choice)) return plan_in_steps(*this, planner);
  planner.launch(choice, 0, launch, a, operands, numbers_of(steps));
}

bool Norm::is_plain_rms() const {
  return statistic == Statistic::rms && !given(bias) && !given(residual) && !given(sum) && before.empty() &&
         after.empty();
}

jit::Ladder recorded_norm(const jit::Problem& problem) {
  return NormKey{Expression::recorded(problem, "before"), Expression::recorded(problem, "after"),
                 recorded_value(problem, "fast") != 0, recorded_value(problem, "extras") != 0}
      .ladder();
}

}  // namespace ops

void normalize(const Device& device, const Norm& norm) {
  const ops::Norm operation{.y = norm.y,
                            .x = norm.x,
                            .statistic = norm.centered ? ops::Statistic::variance : ops::Statistic::rms,
                            .epsilon = norm.epsilon,
                            .residual = norm.residual,
                            .sum = norm.sum,
                            .weight = norm.weight,
                            .bias = norm.bias};
  ops::run(device, operation, norm.stream);
}

}  // namespace kiln
