#pragma once

#include <optional>
#include <vector>

#include "graph/rewriter.hpp"
#include "ops/rope/turns.hpp"

namespace kiln::graph {

/// The tables of a graph's ropes, each of which is made before the first step.
class TurnTables {
 public:
  explicit TurnTables(Rewriter& rewriter) : rewriter_(rewriter) {}

  /// For so many of a head's columns. Nothing if this rope can have none.
  std::optional<ops::Turns> of(const ops::Rope& rope, std::int64_t columns);
  void use(const ops::Turns& turns);

 private:
  Rewriter& rewriter_;
  std::vector<ops::Turns> made_;
};

}  // namespace kiln::graph
