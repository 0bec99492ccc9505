#pragma once

#include <optional>
#include <vector>

#include "ggml/card.hpp"
#include "ggml/launch.hpp"
#include "ggml/placement.hpp"

namespace kiln::ggml {

/// Nodes that follow each other on the GPU. They lack only spare memory, and the addresses that follow from it, to run.
struct Segment {
  Program program;
  Placement placement;
  Bindings bindings;
  std::optional<int> cpu_node{};  ///< the place in the graph of the node that comes next, which the CPU computes
};

/// Translates, fuses and places a graph, repacks the weights that it multiplies by, and restores what else it touches.
[[nodiscard]] std::vector<Segment> prepare(Card& card, const Card::Access& access, const abi::Graph& graph,
                                           Stream stream);

}  // namespace kiln::ggml
