#include "trial/first_use.hpp"

#include <chrono>

#include "jit/selector.hpp"
#include "jit/shared.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/recorded.hpp"
#include "trial/check.hpp"
#include "trial/tune.hpp"

namespace kiln::trial {
namespace {

using Clock = std::chrono::steady_clock;
using ops::Bucket;
using text::cat;

/// How long a quick tune has held the process up. Ladders that are tuned side by side count once.
class QuickBudget {
 public:
  explicit QuickBudget(jit::Engine& /*engine*/) {}

  /// False, with `work` not run, once the time is spent. What has begun by then takes up to two seconds more.
  bool spend(const std::function<void()>& work) {
    if (!enter()) return false;
    const std::shared_ptr<void> leaving(nullptr, [this](void* /*nothing*/) { leave(); });
    work();
    return true;
  }

 private:
  bool enter() {
    const std::scoped_lock lock(mutex_);
    count();
    if (spent_ > std::chrono::milliseconds(2500)) return false;
    ++active_;
    return true;
  }
  void leave() {
    const std::scoped_lock lock(mutex_);
    count();
    --active_;
  }
  void count() {
    const Clock::time_point before = std::exchange(counted_, Clock::now());
    if (active_ > 0) spent_ += counted_ - before;
  }

  std::mutex mutex_;
  int active_ = 0;
  Clock::time_point counted_;
  Clock::duration spent_{};
};

WeightsShape shape_of(const jit::Ladder& ladder) {
  const auto size = [&](const char* name) { return ops::recorded_value(ladder.problem, name); };
  return {std::any_cast<Bucket>(ladder.key).format, size("rows"), size("columns"), size("matrices")};
}

void tune_once(jit::Engine& engine, const jit::Ladder& ladder) {
  jit::Shared& shared = engine.shared();
  const jit::Findings& findings = engine.selector().findings();
  const bool full = shared.settings.tune == jit::Tune::full;
  if (!shared.settings.compile || shared.settings.tune == jit::Tune::off || (!full && is_known(engine.profile())))
    return;
  if (!is_tunable(ladder)) return;
  const WeightsShape shape = shape_of(ladder);
  if (const auto known = findings.tuning(ladder); shape.rows == 0 || (known && (known->measured || !full))) return;

  shared.log.once(LogLevel::warn, cat("timing kernels on the ", engine.profile().name,
                                      " to find the fastest; later runs keep the choices. KILN_TUNE=off skips this"));
  const auto work = [&] { tune(engine, ladder, {&shape, 1}, !full); };
  try {
    full ? work() : (void)engine.extension<QuickBudget>().spend(work);
  } catch (const Error& error) {
    const auto scope = engine.enter();
    if (error.code() == ErrorCode::driver_failed &&
        engine.driver().stream_synchronize.unchecked(CU_STREAM_PER_THREAD) != CUDA_SUCCESS)
      throw;
    shared.log.once(LogLevel::warn,
                    cat("kernels could not be timed, since ", error.what(), "; `kiln tune` tries again"));
  }
  // So that results keep their bits, a ladder that has been used is not tuned unasked.
  if (!findings.tuning(ladder)) findings.remember(ladder, {engine.selector().select(ladder).plan.name, false});
}

/// A product's epilogue has no part in its trials, which stand for the kernels with any.
jit::Ladder without_epilogue(const jit::Ladder& ladder, const Profile& profile) {
  const auto* bucket = std::any_cast<Bucket>(&ladder.key);
  if (bucket == nullptr || bucket->epilogue.functions.empty()) return ladder;
  Bucket plain = *bucket;
  plain.epilogue = {};
  return ops::ladder_for(plain, profile, shape_of(ladder));
}

}  // namespace

void before_first_use(jit::Engine& engine, const jit::Ladder& ladder) {
  if (is_known(engine.profile()) && engine.shared().settings.tune != jit::Tune::full) return;
  const jit::Ladder plain = without_epilogue(ladder, engine.profile());
  tune_once(engine, plain);
  if (is_known(engine.profile())) return;
  try {
    check(engine, plain);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    engine.shared().log.once(LogLevel::warn,
                             "the GPU is too full to check kernels; `kiln check` does it while the GPU is free");
  }
}

}  // namespace kiln::trial
