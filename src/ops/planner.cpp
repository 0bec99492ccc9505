#include "ops/planner.hpp"

#include "jit/selector.hpp"
#include "ops/general.hpp"
#include "ops/share.hpp"

namespace kiln::ops {

void Planner::enter() {
  if (!scope_) scope_.emplace(*engine_.gpu());
}

const Profile& Planner::share() {
  if (is_dry()) return profile();
  enter();
  return profile_on(engine_, stream_);
}

Scratch Planner::scratch() {
  if (is_dry()) return Scratch(engine_);
  enter();
  return {engine_, stream_};
}

std::byte* Planner::weights_room(std::size_t bytes) {
  if (!is_dry()) engine_.extension<ScratchPool>().keep(stream_);
  return scratch().weights_room(bytes);
}

void Planner::clear(void* data, std::size_t bytes) {
  predecessor_ = {};
  if (is_dry()) return;
  enter();
  engine_.driver().memset8_async(cuda::address(data), 0, bytes, stream_);
}

void Planner::plan_step(std::span<const Operation> steps, std::size_t index) {
  successor_ = is_sole_user_ && index + 1 < steps.size() ? &steps[index + 1] : nullptr;
  steps[index].plan(*this);
  successor_ = nullptr;
}

const jit::Choice& Planner::general(const gpu::view::GeneralKernel& kernel) { return choose(GeneralKey{kernel.entry}); }

jit::Choice Planner::best_of(const jit::Ladder& ladder) const { return {engine_.selector().best(ladder).plan, {}}; }

void Planner::emit(const jit::Choice& choice, std::size_t kernel, Launch config,
                   std::initializer_list<Bytes> arguments) {
  predecessor_ = {};
  if (is_dry()) {
    auto& launch = dry_run_->launches.emplace_back(DryRun::PlannedLaunch{choice.plan.name, kernel, config, {}});
    for (const Bytes argument : arguments)
      launch.arguments.insert(launch.arguments.end(), argument.begin(), argument.end());
    return;
  }
  std::array<const void*, most_arguments> values{};
  std::array<std::size_t, most_arguments> sizes{};
  std::size_t count = 0;
  for (const Bytes argument : arguments) {
    values.at(count) = argument.data();
    sizes.at(count++) = argument.size();
  }
  config.stream = stream_;
  choice.kernels[kernel].launch_packed(config, std::span(values).first(count), std::span(sizes).first(count));
}

}  // namespace kiln::ops
