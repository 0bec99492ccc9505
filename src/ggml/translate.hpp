// From ggml's nodes to kiln's steps. Pure functions.
#pragma once

#include <optional>

#include "ggml/node.hpp"

namespace kiln::ggml {

/// Whether the node is a leaf, or only shows another's elements in a new shape.
[[nodiscard]] bool is_only_view(const Host& host, const abi::Tensor& node);

/// False for such a view, for a node with no elements, and for one that the graph only carries along.
[[nodiscard]] bool computes_something(const Host& host, const abi::Tensor& node);

/// A step for each node that computes something. Throws for a node that kiln declines.
[[nodiscard]] graph::Program translate(const Host& host, const Residence& residence, const abi::Graph& graph);

/// What a node would become by itself. It needs no memory for this.
struct Verdict {
  std::vector<ops::Operation> steps{};
  std::optional<Objection> objection{};  ///< nothing if kiln computes it
};

[[nodiscard]] Verdict judge(const Host& host, const Residence& residence, const abi::Tensor& node);

}  // namespace kiln::ggml
