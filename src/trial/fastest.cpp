#include "trial/fastest.hpp"

#include <algorithm>
#include <cmath>

#include "jit/selector.hpp"
#include "jit/shared.hpp"
#include "measure/parallel.hpp"
#include "measure/timing.hpp"
#include "platform/text.hpp"
#include "trial/tune.hpp"

namespace kiln::trial {
namespace {

using text::cat;

/// The rungs that pass the gate.
std::vector<std::size_t> contenders(const jit::Engine& engine, const jit::Ladder& ladder) {
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < ladder.rungs.size(); ++i) {
    if (!jit::gate(ladder.rungs[i], engine.profile(), engine.shared().settings.precision)) places.push_back(i);
  }
  return places;
}

/// What the winner is remembered for. It ends with any change of a candidate.
jit::Ladder contest_of(const jit::Engine& engine, const jit::Ladder& ladder, std::string_view problem) {
  cache::Hasher hasher;
  for (const std::size_t place : contenders(engine, ladder)) {
    const Candidate& candidate = ladder.rungs[place].kernels.front();
    hasher.add(std::uint64_t{place}).add(engine.selector().request_for(candidate, ladder).key).add(candidate.threads);
  }
  return {.subject = cat(problem, ", among ", hasher.finish().hex())};
}

/// Why nothing can be timed now; empty if it can.
std::string_view obstacle(const jit::Engine& engine, Stream stream) {
  const jit::Settings& settings = engine.shared().settings;
  if (!engine.has_gpu()) return "this is only a profile";
  if (settings.tune == jit::Tune::off) return "KILN_TUNE is off";
  if (!settings.compile) return "KILN_COMPILE is never";
  const auto scope = engine.enter();
  return cuda::is_capturing(engine.driver(), stream) ? "the stream is being captured" : "";
}

/// Those of the rungs that can be built, side by side.
std::vector<Kernel> build_each(jit::Engine& engine, const jit::Ladder& ladder) {
  const std::vector<std::size_t> places = contenders(engine, ladder);
  std::vector<std::optional<Kernel>> built(places.size());
  measure::for_pieces(places.size(), 1, [&](std::size_t i, std::size_t /*count*/) {
    jit::Ladder one = ladder;
    one.preferred = places[i];
    built[i] = engine.select(one).kernels.front();
  });
  std::vector<Kernel> kernels;
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (built[i]->plan().index == places[i]) kernels.push_back(*built[i]);
  }
  return kernels;
}

}  // namespace

Kernel fastest(jit::Engine& engine, const std::vector<Candidate>& candidates, std::string_view problem, Stream stream,
               const std::function<void(const Kernel&)>& launch) {
  if (!launch) throw Error(ErrorCode::invalid_argument, "fastest() needs a function that launches a candidate");
  jit::Ladder ladder = jit::ladder_of(candidates);
  const jit::Ladder contest = contest_of(engine, ladder, problem);
  const jit::Findings& findings = engine.selector().findings();
  if (const auto known = findings.tuning(contest)) {
    ladder.preferred = text::parse_number<std::size_t>(known->rung);
    return engine.select(ladder).kernels.front();
  }

  const std::string_view why_not = obstacle(engine, stream);
  // A profile is there to fill the cache, and its GPU may choose any of them.
  const bool builds_all = why_not.empty() || (!engine.has_gpu() && engine.shared().settings.compile);
  const std::vector<Kernel> kernels = builds_all ? build_each(engine, ladder) : std::vector<Kernel>();
  if (!why_not.empty() || kernels.size() < 2) {
    if (!why_not.empty()) {
      const bool was_asked_for = !engine.has_gpu() || engine.shared().settings.tune == jit::Tune::off;
      engine.shared().log.once(was_asked_for ? LogLevel::info : LogLevel::warn,
                               cat(ladder.subject, " is not tuned for ", problem, ", since ", why_not,
                                   "; the first usable candidate serves"));
    }
    return engine.select(ladder).kernels.front();
  }

  const auto scope = engine.enter();
  std::vector<double> times(kernels.size(), HUGE_VAL);
  for (int round = 0; round < timing_rounds; ++round) {
    for (std::size_t i = 0; i < kernels.size(); ++i)
      times[i] = std::min(times[i],
                          measure::time_launches(engine.gpu(), stream, 1, [&](int /*link*/) { launch(kernels[i]); }));
  }
  const auto quickest = std::ranges::min_element(times);
  const Kernel& winner = kernels[*quickest < clear_win * times.front() ? quickest - times.begin() : 0];
  findings.remember(contest, {cat(winner.plan().index), true});
  return winner;
}

}  // namespace kiln::trial
