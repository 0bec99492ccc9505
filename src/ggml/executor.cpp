#include "ggml/executor.hpp"

#include <algorithm>

#include "ops/scratch_pool.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

constexpr std::size_t most_known_steps = 8192;
constexpr std::size_t least_captured_steps = 4;

/// Of all that translation reads.
cache::Key key_of(const abi::Graph& graph) {
  cache::Hasher hasher;
  const auto add = [&](const abi::Tensor* tensor) {
    hasher.add(reinterpret_cast<std::uintptr_t>(tensor));
    hasher.add(std::string_view(reinterpret_cast<const char*>(tensor), offsetof(abi::Tensor, name)));
  };
  for (const abi::Tensor* node : std::span(graph.nodes, graph.node_count)) {
    add(node);
    hasher.add(static_cast<std::uint64_t>(use_count(graph, *node)));
    for (const abi::Tensor* source : node->sources) {
      if (source != nullptr) add(source);
    }
    if (node->viewed != nullptr) add(node->viewed);
  }
  return hasher.finish();
}

bool is_worth_capturing(const Program& program) {
  return program.steps.size() >= least_captured_steps && std::ranges::all_of(program.steps, [](const Step& step) {
           const auto* product = std::get_if<step::Product>(&step);
           return product == nullptr || product->lasting;
         });
}

}  // namespace

Executor::Executor(Card& card)
    : card_(card), stream_(card.engine->gpu()), mark_(card.engine->gpu(), CU_EVENT_DISABLE_TIMING) {}

Executor::~Executor() {
  cuda::clean_up(*card_.engine->gpu(), [&](const cuda::Driver& driver) {
    driver.stream_synchronize(stream());
    card_.engine->extension<ops::ScratchPool>().release(stream());
  });
}

std::size_t Executor::Known::size() const {
  std::size_t steps = 0;
  for (const Segment& segment : segments) steps += segment.program.steps.size() + 1;
  return steps;
}

void Executor::run(const abi::Graph& graph) {
  const Card::Access access(card_);
  Known& known = recall(access, graph);
  access.transfers().finish();
  known.runs = std::min(known.runs + 1, 3);
  for (std::size_t i = 0; i < known.segments.size(); ++i) {
    const Segment& segment = known.segments[i];
    known.replays[i] ? known.replays[i]->launch(stream()) : launch_steps(segment);
    // The capture comes after the launches, so that the GPU works meanwhile.
    if (known.runs == 2) known.replays[i] = capture(segment);
    if (segment.cpu_node) (cpu_ ? *cpu_ : cpu_.emplace(card_)).compute(*graph.nodes[*segment.cpu_node], stream());
  }
}

Executor::Known& Executor::recall(const Card::Access& access, const abi::Graph& graph) {
  if (epoch_ != access.repacked().epoch()) known_.clear();
  const std::uint64_t identity = card_.host.identity_of(graph);
  auto found = identity != 0 ? std::ranges::find(known_, identity, &Known::identity) : known_.end();
  if (found == known_.end()) {
    const cache::Key key = key_of(graph);
    found = std::ranges::find(known_, key, &Known::key);
    if (found == known_.end()) {
      learn(access, graph, key);
      found = known_.begin();
    }
  }
  found->identity = identity;
  known_.splice(known_.begin(), known_, found);
  return known_.front();
}

void Executor::learn(const Card::Access& access, const abi::Graph& graph, const cache::Key& key) {
  card_.engine->extension<ops::ScratchPool>().keep(stream());
  Known fresh{.key = key, .segments = prepare(card_, access, graph, stream()), .replays = {}};
  fresh.replays.resize(fresh.segments.size());
  if (epoch_ != access.repacked().epoch()) known_.clear();
  epoch_ = access.repacked().epoch();
  std::size_t spare_bytes = 0;
  for (const Segment& segment : fresh.segments) spare_bytes = std::max(spare_bytes, segment.placement.spare_bytes);
  if (spare_bytes > spare_.size()) {
    synchronize();
    known_.clear();
    spare_ = {};
    spare_ = cuda::Memory(card_.engine->gpu(), gpu::round_up<std::size_t>(spare_bytes, 2 << 20));
  }
  for (Segment& segment : fresh.segments)
    segment.bindings.addresses = segment.placement.addresses(segment.program, spare_.data());

  std::size_t steps = fresh.size();
  const auto too_old =
      std::ranges::find_if(known_, [&](const Known& known) { return (steps += known.size()) > most_known_steps; });
  known_.erase(too_old, known_.end());
  known_.push_front(std::move(fresh));
}

void Executor::launch_steps(const Segment& segment) const {
  for (const Step& step : segment.program.steps) launch(card_.device, step, segment.bindings, stream());
}

std::optional<cuda::Graph> Executor::capture(const Segment& segment) const {
  if (!card_.switches.capture || !is_worth_capturing(segment.program)) return std::nullopt;
  try {
    return cuda::Graph(card_.engine->gpu(), stream(), [&] { launch_steps(segment); });
  } catch (const Error& error) {
    card_.log_once(LogLevel::warn, text::cat("kernels are launched one by one, since ", error.what()));
    return std::nullopt;
  }
}

}  // namespace kiln::ggml
