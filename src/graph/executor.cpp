#include "graph/executor.hpp"

#include <algorithm>
#include <atomic>
#include <thread>

#include "jit/shared.hpp"
#include "ops/matmul/product.hpp"
#include "platform/cores.hpp"
#include "platform/text.hpp"

namespace kiln::graph {
namespace {

constexpr std::size_t most_known_steps = 8192;
constexpr std::size_t least_captured_steps = 4;

/// A server's graphs keep changing their sizes, and soon need no new kernels. Looking for those then costs more than
/// to let a rare launch compile its own, unless the warmer is still behind.
constexpr std::size_t least_model_steps = 64;
constexpr int most_complete_in_a_row = 16;

void give_addresses(Segment& segment, std::byte* spare) {
  const std::vector<std::byte*> addresses = segment.placement.addresses(segment.program, spare);
  for (ops::Operation& step : segment.program.steps)
    step.move_tensors([&](const Tensor& tensor) { return addresses[value_of(tensor)] + offset_of(tensor); });
}

/// Those of a product that repacks them at each run, and awaits them part by part. Otherwise null.
const Tensor* copied_weights_of(const ops::Operation& step) {
  const auto* product = step.as<ops::Product>();
  return product != nullptr && !product->persistent ? &product->parts.front().weights.tensor : nullptr;
}

/// Attention's kernels, and those that are generated for products, take seconds to compile, so they are started first.
bool is_slow(const jit::Ladder& ladder) {
  const std::string& operation = ladder.problem.operation;
  return operation.ends_with("attention") || (operation.ends_with("matmul") && ladder.rungs.front().specialised);
}

std::size_t spare_bytes_of(const std::vector<Segment>& segments) {
  std::size_t bytes = 0;
  for (const Segment& segment : segments) bytes = std::max(bytes, segment.placement.spare_bytes);
  return bytes;
}

}  // namespace

Executor::Executor(const Device& device, Warmer& warmer, bool captures)
    : engine_(jit::Engine::of(device)),
      warmer_(warmer),
      captures_(captures),
      stream_(engine_->gpu()),
      arrivals_(engine_->gpu(), stream()) {
  engine_->extension<ops::ScratchPool>().keep(stream());
  try {
    ops::Planner(*engine_, stream()).scratch().reserve();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    engine_->shared().log.once(
        LogLevel::warn,
        "the GPU is too full to set scratch memory aside, so a long prompt may fail; leave 120 MiB more free");
  }
}

Executor::~Executor() {
  cuda::clean_up(*engine_->gpu(), [&](const cuda::Driver& driver) {
    arrivals_.await_all();
    driver.stream_synchronize(stream());
    engine_->extension<ops::ScratchPool>().release(stream());
  });
}

void Executor::synchronize() {
  const auto scope = engine_->enter();
  arrivals_.await_all();
  engine_->driver().stream_synchronize(stream());
}

std::size_t Executor::Known::size() const {
  std::size_t steps = 0;
  for (const Segment& segment : segments) steps += segment.program.steps.size() + 1;
  return steps;
}

std::optional<MissingKernels> Executor::run_if_loaded(HostGraph& graph, const RepackedTensors& repacked) {
  Known& known = recall(graph, repacked);
  std::optional<MissingKernels> missing;
  if (known.runs == 0 &&
      (known.size() < least_model_steps || complete_in_a_row_ < most_complete_in_a_row || warmer_.is_behind())) {
    missing = missing_kernels(known);
    complete_in_a_row_ = missing || known.size() < least_model_steps ? 0 : complete_in_a_row_ + 1;
  }
  if (!missing) run(known, graph);
  return missing;
}

void Executor::run(Known& known, HostGraph& graph) {
  graph.await_inputs();
  known.runs = std::min(known.runs + 1, 3);
  for (std::size_t i = 0; i < known.segments.size(); ++i) {
    const Segment& segment = known.segments[i];
    std::optional<cuda::Graph>& replay = known.replays[i];
    const bool overlaps = !arrivals_.is_idle() && std::ranges::any_of(segment.program.steps, copied_weights_of);
    if (!overlaps) arrivals_.await_all();
    if (replay && !overlaps) {
      replay->launch(stream());
    } else if (launch(segment.program) && known.runs == 2 && !overlaps) {
      replay = capture(segment.program);  // after the launches, so that the GPU works meanwhile
    }
    if (segment.host_step) graph.run_on_host(*segment.host_step);
  }
}

Executor::Known& Executor::recall(HostGraph& graph, const RepackedTensors& repacked) {
  if (epoch_ != repacked.epoch()) known_.clear();
  const std::uint64_t identity = graph.identity();
  auto found = identity != 0 ? std::ranges::find(known_, identity, &Known::identity) : known_.end();
  if (found == known_.end()) {
    const cache::Key key = graph.key();
    found = std::ranges::find(known_, key, &Known::key);
    if (found == known_.end()) {
      learn(graph, repacked, key);
      found = known_.begin();
    }
  }
  found->identity = identity;
  known_.splice(known_.begin(), known_, found);
  return known_.front();
}

void Executor::grow_spare(std::size_t bytes) {
  if (bytes <= spare_.size()) return;
  synchronize();
  known_.clear();
  spare_ = {};
  spare_ = cuda::Memory(engine_->gpu(), gpu::round_up<std::size_t>(bytes, 2 << 20));
}

std::vector<Segment> Executor::prepare(HostGraph& graph) {
  arrivals_.send_all();  // weights may be repacked now
  std::vector<Segment> segments = graph.prepare(true);
  if (const std::size_t bytes = spare_bytes_of(segments); bytes < refused_spare_bytes_) {
    try {
      grow_spare(bytes);
      return segments;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      refused_spare_bytes_ = bytes;
    }
  }
  engine_->shared().log.once(LogLevel::warn, "the GPU is nearly full, so a graph runs unfused, which is slower");
  segments = graph.prepare(false);
  grow_spare(spare_bytes_of(segments));
  return segments;
}

void Executor::learn(HostGraph& graph, const RepackedTensors& repacked, const cache::Key& key) {
  Known fresh{.key = key, .segments = prepare(graph), .replays = {}};
  fresh.replays.resize(fresh.segments.size());
  if (epoch_ != repacked.epoch()) known_.clear();
  epoch_ = repacked.epoch();
  for (Segment& segment : fresh.segments) give_addresses(segment, spare_.data());

  std::size_t steps = fresh.size();
  const auto too_old =
      std::ranges::find_if(known_, [&](const Known& known) { return (steps += known.size()) > most_known_steps; });
  known_.erase(too_old, known_.end());
  known_.push_front(std::move(fresh));
}

bool Executor::launch(const Program& program) {
  ops::Planner planner(*engine_, stream());
  planner.take_as_sole_user();
  planner.await_by([this](Arrivals::Bytes bytes) { arrivals_.await(bytes); });
  for (std::size_t index = 0; index < program.steps.size(); ++index) {
    const ops::Operation& step = program.steps[index];
    for (const ops::Use& use : arrivals_.is_idle() ? std::vector<ops::Use>{} : step.uses()) {
      if (use.tensor != copied_weights_of(step))
        arrivals_.await({static_cast<const std::byte*>(use.tensor->data), ops::span_of(*use.tensor)});
    }
    planner.plan_step(program.steps, index);
  }
  arrivals_.await_all();
  return !planner.has_waited();
}

std::optional<MissingKernels> Executor::missing_kernels(const Known& known) const {
  ops::DryRun dry_run;
  ops::Planner planner(*engine_, dry_run);
  for (const Segment& segment : known.segments) {
    for (const ops::Operation& step : segment.program.steps) step.plan(planner);
  }
  if (dry_run.wanted.empty()) return std::nullopt;
  std::ranges::stable_partition(dry_run.wanted, is_slow, &ops::DryRun::Wanted::ladder);
  MissingKernels missing{std::move(dry_run.wanted), {}};
  for (const Segment& segment : known.segments) {
    for (const ops::Operation& step : segment.program.steps)
      std::ranges::move(step.problems(), std::back_inserter(missing.problems));
  }
  return missing;
}

// They are built side by side. The warmer gets what fusion has added, for the other token counts.
void Executor::load(const MissingKernels& missing) const {
  for (const jit::Problem& problem : missing.problems) (void)warmer_.request(problem);
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    const std::shared_ptr<void> core = warmer_.take_core();
    for (std::size_t i = next++; i < missing.wanted.size(); i = next++) {
      try {
        missing.wanted[i].load();
      } catch (const std::exception&) {
        // Ignored: the launch that needs the kernel asks again, and reports it.
      }
    }
  };
  std::vector<std::jthread> helpers(std::clamp<std::size_t>(missing.wanted.size(), 1, platform::usable_cores()) - 1);
  for (std::jthread& helper : helpers) helper = std::jthread(work);
  work();
}

std::optional<cuda::Graph> Executor::capture(const Program& program) {
  if (!captures_ || program.steps.size() < least_captured_steps) return std::nullopt;
  try {
    return cuda::Graph(engine_->gpu(), stream(), [&] { launch(program); });
  } catch (const Error& error) {
    engine_->shared().log.once(LogLevel::warn, text::cat("kernels are launched one by one, since ", error.what()));
    return std::nullopt;
  }
}

}  // namespace kiln::graph
