#pragma once

#include <functional>
#include <optional>

#include "graph/placement.hpp"
#include "graph/repacked.hpp"
#include "graph/warmer.hpp"

namespace kiln::graph {

/// Steps that follow each other on the GPU. They lack only spare memory, and the addresses that follow from it, to run.
struct Segment {
  Program program;
  Placement placement;
  std::optional<int> host_step{};  ///< the host's own number for a step that comes next, and that it does itself
};

/// Fuses and places a program, repacks the weights that it multiplies by, and restores what else it touches.
/// `translate` gives the program, and is called again whenever some weights turn out to be needed as they are.
[[nodiscard]] Segment prepare(const Device& device, Warmer& warmer, RepackedTensors& repacked,
                              const std::function<Program()>& translate, bool fuses, Stream stream);

}  // namespace kiln::graph
