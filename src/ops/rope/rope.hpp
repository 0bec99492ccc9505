#pragma once

#include <string>

#include "kiln/layers.hpp"
#include "ops/operation.hpp"
#include "rope/frequencies.cuh"

namespace kiln::ops {

using gpu::view::Sectioning;

struct Rope : kiln::Rope {
  /// With sections, a token has four positions, which lie as four lists. Each pair turns by one of them.
  Sectioning sectioning = Sectioning::none;
  std::array<int, 4> sections{};  ///< in pairs
  bool backwards = false;
  bool norms_last_part = false;     ///< though it has no weight
  bool ramp_has_fractions = false;  ///< YaRN's ramp is not widened to whole pairs

  /// For each part: the side of a Hadamard matrix that multiplies its heads after they have turned, or 0.
  std::array<int, 3> hadamard{};

  [[nodiscard]] std::string name() const;
  void list(Operands& operands) const;
  void check() const;
  void plan(Planner& planner) const;
  [[nodiscard]] std::vector<jit::Problem> problems() const;

  [[nodiscard]] bool has_norm() const;

  /// Whether the two give each position the same angles, and could be one launch.
  [[nodiscard]] bool turns_like(const Rope& other) const;
};

/// The kernel that ropes with a Hadamard matrix or into a quantised y need.
[[nodiscard]] inline jit::Problem quantised_cache_problem() { return {"quantised_cache", {}}; }
[[nodiscard]] jit::Ladder quantised_cache_ladder();

}  // namespace kiln::ops
