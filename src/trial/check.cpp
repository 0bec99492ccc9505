#include "trial/check.hpp"

#include <algorithm>
#include <cmath>

#include "jit/selector.hpp"
#include "measure/accuracy.hpp"
#include "ops/matmul/mix.hpp"
#include "platform/text.hpp"
#include "trial/product_samples.hpp"

namespace kiln::trial {
namespace {

using Fault = jit::Findings::Fault;
using text::cat;

std::vector<float> results_of(const Bench& bench, const Sample& sample, const Loaded& rung) {
  std::vector<float> results(ops::elements_of(sample.y));
  bench.gpu().poison(sample.y.data, std::span(results).size_bytes());
  sample.run(rung, 0);
  bench.gpu().download(std::as_writable_bytes(std::span(results)), sample.y.data);
  return results;
}

/// The bounds are those of the rung's class, widened since the portable rung rounds too.
Fault difference(std::span<const float> found, std::span<const float> wanted, Precision precision) {
  if (std::ranges::equal(std::as_bytes(found), std::as_bytes(wanted))) return {};
  measure::TokenError error{};
  for (std::size_t i = 0; i < found.size(); ++i) {
    const double off = double{found[i]} - wanted[i];
    error.error_squares += off * off;
    error.reference_squares += double{wanted[i]} * wanted[i];
    error.largest_error = std::max(error.largest_error, std::abs(off));
  }
  const measure::Deviation deviation = measure::summarize({&error, 1}, std::ssize(found));
  const measure::Deviation bound = measure::tolerance(precision, Format::bf16);
  if (deviation.within({4 * bound.squared, 2 * bound.worst})) return {};
  if (!std::isfinite(deviation.worst)) return "gives NaN where the portable kernel does not";
  return cat("differs from the portable kernel by up to ", std::lround(100 * deviation.worst), "% of the results' RMS");
}

/// Where one is not, no product gets the mix, and to run that might end the process. This also compiles the parts
/// before the mix's trial begins, during which an interrupt would count against it.
bool has_right_parts(jit::Engine& engine, const jit::Ladder& mixed, const jit::Rung& rung) {
  return std::ranges::all_of(parts_of(mixed, rung, engine.profile()), [&](const MixPart& part) {
    const std::optional<Loaded> own = load_rung(engine, part.ladder, part.rung);
    return own && check_rung(engine, part.ladder, *own) == "";
  });
}

}  // namespace

Fault judge(jit::Engine& engine, const Bench& bench, const jit::Ladder& ladder, const Loaded& rung, bool again,
            const std::function<Fault()>& trial) {
  bool has_faulted = false;
  Fault fault = engine.selector().findings().judge(ladder, *rung.rung, rung.compiler, again, [&]() -> Fault {
    try {
      return trial();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::driver_failed) throw;
      has_faulted = engine.driver().stream_synchronize.unchecked(bench.gpu().stream()) != CUDA_SUCCESS;
      return cat("failed its check: ", error.what());
    }
  });
  if (!has_faulted) return fault;
  throw Error(ErrorCode::driver_failed, cat(rung.rung->name, " for ", ladder.subject, " ", fault,
                                            ". Start the program again, and kiln will take another kernel"));
}

std::optional<Fault> check_rung(jit::Engine& engine, const jit::Ladder& ladder, const Loaded& rung, bool again) {
  const jit::Findings& findings = engine.selector().findings();
  if (rung.rung == &ladder.rungs.back()) return Fault{};
  if (auto known = findings.verdict(ladder, *rung.rung, rung.compiler); known && !again) return known;
  if (ladder.key.type() == typeid(ops::Mix) && !has_right_parts(engine, ladder, *rung.rung)) return std::nullopt;
  const std::optional<Loaded> portable = load_rung(engine, ladder, ladder.rungs.size() - 1);
  if (!portable) return std::nullopt;

  Bench bench(engine);
  const std::optional<Sample> sample = small_sample(bench, ladder);
  if (!sample) return std::nullopt;
  const std::vector<float> wanted = results_of(bench, *sample, *portable);
  return judge(engine, bench, ladder, rung, again,
               [&] { return difference(results_of(bench, *sample, rung), wanted, rung.rung->precision); });
}

std::vector<Verdict> check(jit::Engine& engine, const jit::Ladder& ladder, bool again) {
  std::vector<Verdict> verdicts;
  const auto is_right = [&](std::size_t index) {
    const std::optional<Loaded> rung = load_rung(engine, ladder, index);
    const std::optional<Fault> fault = rung ? check_rung(engine, ladder, *rung, again) : std::nullopt;
    if (fault) verdicts.push_back({rung->rung->name, *fault});
    return !fault || fault->empty();
  };
  // Each wrong one is remembered, so that the selector then passes it over.
  for (std::size_t round = 0; round < ladder.rungs.size(); ++round) {
    const jit::Selection selection = engine.selector().select(ladder);
    for (std::size_t i = 0; again && round == 0 && i < selection.objections.size(); ++i) {
      if (selection.objections[i] == jit::Objection::Kind::faulty && is_right(i)) return verdicts;
    }
    if (is_right(selection.plan.index)) break;
  }
  return verdicts;
}

}  // namespace kiln::trial
