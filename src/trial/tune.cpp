#include "trial/tune.hpp"

#include <algorithm>
#include <cmath>

#include "formats/weights.hpp"
#include "jit/selector.hpp"
#include "measure/parallel.hpp"
#include "measure/timing.hpp"
#include "trial/check.hpp"
#include "trial/product_samples.hpp"

namespace kiln::trial {
namespace {

using ops::Bucket;
using std::int64_t;

/// The guess, and those that may take its place. A one-token kernel has fusions that no time here shows, so only its
/// own family may. cuBLAS takes much memory, and f32 never wins.
std::vector<std::size_t> contenders(jit::Engine& engine, const jit::Ladder& ladder, bool quickly) {
  constexpr std::size_t quick_rungs = 2;
  const auto arithmetic = [&](std::size_t i) {
    const std::string& name = ladder.rungs[i].name;
    return name.starts_with("tiled") ? name.substr(0, name.rfind('.')) : name;
  };
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i + 1 < ladder.rungs.size() && (!quickly || found.size() < quick_rungs); ++i) {
    const jit::Rung& rung = ladder.rungs[i];
    if (!found.empty()) {
      const bool loses_fusions = ladder.rungs[found[0]].name.starts_with("vector") && !rung.name.starts_with("vector");
      if (loses_fusions || rung.uses_cublas || rung.name.find(".f32") != std::string::npos) continue;
      if (quickly && arithmetic(i) == arithmetic(found[0])) continue;  // a smaller tile seldom wins
    }
    if (engine.selector().find({.subject = ladder.subject, .rungs = {rung}})) found.push_back(i);
  }
  return found;
}

/// A product of the bucket with such weights, cut down to what is quick to make, in enough copies to defeat the L2
/// cache if there is room.
ProductSize size_for(const Bucket& bucket, WeightsShape shape, std::size_t free_bytes) {
  constexpr int64_t most_bytes = 48 << 20, large_tokens = 512;
  constexpr std::size_t rotation = 256 << 20, most_copies = 64;
  const bool one = bucket.size == Bucket::Size::one;
  shape.matrices = !bucket.experts ? 1 : one ? 8 : 16;
  const auto row = static_cast<int64_t>(row_bytes(shape.format, shape.columns));
  shape.rows = std::min(shape.rows, std::max<int64_t>(most_bytes / shape.matrices / row / 256, 1) * 256);
  const std::size_t copies = std::min(rotation, free_bytes / 4) / quant::repacked_bytes(shape);
  ProductSize size{shape, bucket.size >= Bucket::Size::tile128 ? large_tokens : bucket.tokens(), 0,
                   static_cast<int>(std::clamp<std::size_t>(copies, 1, most_copies))};
  if (bucket.experts) {
    size.experts_used = 8;
    size.tokens = one ? 1 : shape.matrices * bucket.tokens() * 2 / 3 / size.experts_used;
  }
  return size;
}

void add_times(jit::Engine& engine, const jit::Ladder& ladder, const WeightsShape& shape, std::span<const Loaded> rungs,
               std::span<Timing> timings) {
  const auto bucket = std::any_cast<Bucket>(ladder.key);
  Bench bench(engine);
  std::size_t free = 0, total = 0;
  engine.driver().mem_info(&free, &total);
  const Sample sample = product_sample(bench, bucket, size_for(bucket, shape, free));
  std::vector<double> best(rungs.size(), HUGE_VAL);
  for (int round = 0; round < timing_rounds; ++round) {
    for (std::size_t i = 0; i < rungs.size(); ++i) {
      const auto link = [&](int copy) { sample.run(rungs[i], copy); };
      try {
        best[i] = std::min(best[i], measure::time_launches(engine.gpu(), bench.gpu().stream(), sample.copies, link));
      } catch (const Error&) {
        // A rung may fault only at a real size. That becomes its verdict, or each later process would meet it again.
        if (engine.driver().stream_synchronize.unchecked(bench.gpu().stream()) != CUDA_SUCCESS)
          judge(engine, bench, ladder, rungs[i], true, []() -> jit::Findings::Fault { throw; });
        throw;
      }
    }
  }
  for (std::size_t i = 0; i < rungs.size(); ++i) timings[i].microseconds += best[i];
}

}  // namespace

bool is_tunable(const jit::Ladder& ladder) {
  const auto* bucket = std::any_cast<Bucket>(&ladder.key);
  return bucket != nullptr && !bucket->strided && bucket->rounding == ops::Rounding::any && !bucket->too_wide_for_f16;
}

Tuned tune(jit::Engine& engine, const jit::Ladder& ladder, std::span<const WeightsShape> shapes, bool quickly) {
  const std::vector<std::size_t> places = contenders(engine, ladder, quickly);
  if (places.size() < 2) return {{}, engine.selector().select(ladder).plan.name};
  std::vector<std::optional<Loaded>> loaded(places.size());
  measure::for_pieces(places.size(), 1, [&](std::size_t i, std::size_t /*count*/) {
    loaded[i] = load_rung(engine, ladder, places[i]);
    if (loaded[i] && !check_rung(engine, ladder, *loaded[i]).value_or("").empty()) loaded[i].reset();
  });
  Tuned tuned;
  std::vector<Loaded> rungs;
  for (const std::optional<Loaded>& rung : loaded) {
    if (!rung) continue;
    rungs.push_back(*rung);
    tuned.timings.push_back({rung->rung->name, 0});
  }
  if (rungs.empty()) return {{}, engine.selector().select(ladder).plan.name};

  for (const WeightsShape& shape : shapes) add_times(engine, ladder, shape, rungs, tuned.timings);
  const Timing& fastest = *std::ranges::min_element(tuned.timings, {}, &Timing::microseconds);
  const Timing& guess = tuned.timings.front();
  tuned.winner = fastest.microseconds < clear_win * guess.microseconds ? fastest.rung : guess.rung;
  engine.selector().findings().remember(ladder, {tuned.winner, true});
  return tuned;
}

}  // namespace kiln::trial
