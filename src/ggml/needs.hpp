// The kernels that a node may come to need, whatever the batch and the context, fused or not. Pure functions.
#pragma once

#include <compare>
#include <vector>

#include "ggml/program.hpp"
#include "jit/ladder.hpp"

namespace kiln::ggml {

struct Need {
  enum class Kind { weights, experts, attention, layers, view_products, table, conversions };

  Kind kind = Kind::layers;
  Format format = Format::f32;
  Format value_format = Format::f32;            ///< of attention
  int head_size = 0;                            ///< likewise
  ops::Rounding rounding = ops::Rounding::any;  ///< of weights and experts

  auto operator<=>(const Need&) const = default;
};

[[nodiscard]] std::vector<Need> needs_of(const Step& step);
[[nodiscard]] std::vector<jit::Ladder> ladders_of(const Need& need, const Profile& profile);

}  // namespace kiln::ggml
