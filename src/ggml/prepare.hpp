#pragma once

#include "ggml/card.hpp"
#include "ggml/launch.hpp"
#include "ggml/placement.hpp"

namespace kiln::ggml {

/// A graph that lacks only spare memory, and the addresses that follow from it, to run.
struct Prepared {
  Program program;
  Placement placement;
  Bindings bindings;
};

/// Translates, fuses and places a graph, repacks the weights that it multiplies by, and restores what else it touches.
[[nodiscard]] Prepared prepare(Card& card, const Card::Access& access, const abi::Graph& graph, Stream stream);

}  // namespace kiln::ggml
