#include "ggml/executor.hpp"

#include <algorithm>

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

void Executor::run(const abi::Graph& graph) {
  const Card::Access access(card_);
  Known& known = recall(access, graph);
  access.transfers().finish();
  if (known.replay) return known.replay->launch(stream());
  launch_steps(known.prepared);
  // The capture comes after the launches, so that the GPU works meanwhile.
  known.runs = std::min(known.runs + 1, 3);
  if (known.runs == 2 && card_.switches.capture && is_worth_capturing(known.prepared.program)) capture(known);
}

Executor::Known& Executor::recall(const Card::Access& access, const abi::Graph& graph) {
  if (epoch_ != access.repacked().epoch()) known_.clear();
  auto found = graph.identity != 0 ? std::ranges::find(known_, graph.identity, &Known::identity) : known_.end();
  if (found == known_.end()) {
    const cache::Key key = key_of(graph);
    found = std::ranges::find(known_, key, &Known::key);
    if (found == known_.end()) {
      learn(access, graph, key);
      found = known_.begin();
    }
  }
  found->identity = graph.identity;
  known_.splice(known_.begin(), known_, found);
  return known_.front();
}

void Executor::learn(const Card::Access& access, const abi::Graph& graph, const cache::Key& key) {
  Prepared prepared = prepare(card_, access, graph, stream());
  if (epoch_ != access.repacked().epoch()) known_.clear();
  epoch_ = access.repacked().epoch();
  if (const std::size_t wanted = prepared.placement.spare_bytes; wanted > spare_.size()) {
    synchronize();
    known_.clear();
    spare_ = {};
    spare_ = cuda::Memory(card_.engine->gpu(), gpu::round_up<std::size_t>(wanted, 2 << 20));
  }
  prepared.bindings.addresses = prepared.placement.addresses(prepared.program, spare_.data());

  std::size_t steps = prepared.program.steps.size();
  const auto too_old = std::ranges::find_if(known_, [&](const Known& known) {
    return (steps += known.prepared.program.steps.size() + 1) > most_known_steps;
  });
  known_.erase(too_old, known_.end());
  known_.push_front({.key = key, .prepared = std::move(prepared)});
}

void Executor::launch_steps(const Prepared& prepared) const {
  for (const Step& step : prepared.program.steps) launch(card_.device, step, prepared.bindings, stream());
}

void Executor::capture(Known& known) {
  try {
    known.replay.emplace(card_.engine->gpu(), stream(), [&] { launch_steps(known.prepared); });
  } catch (const Error& error) {
    card_.log_once(abi::Level::warn, text::cat("kernels are launched one by one, since ", error.what()));
  }
}

}  // namespace kiln::ggml
