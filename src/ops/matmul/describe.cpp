#include "ops/matmul/describe.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "ops/aligned.hpp"
#include "ops/map/launch.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;

/// In the order of Activation. GELU's tanh form and ReLU are both a gate times a sigmoid.
constexpr float unbounded = std::numeric_limits<float>::infinity();
constexpr std::array<gpu::Glu, 4> glus{{
    {1, 0, unbounded, 0},
    {1.5957691216F, 0.0713548163F, unbounded, 0},
    {std::numeric_limits<float>::max(), 0, unbounded, 0},
    {1.702F, 0, 7, 1},
}};

}  // namespace

gpu::Glu glu_of(Activation activation) { return glus.at(static_cast<std::size_t>(activation)); }

const Weights::State& gate_of(const Weights& weights, const Matmul& product) {
  return Weights::State::of(product.gate != nullptr ? *product.gate : weights);
}

MatmulProblem problem_of(const Weights& weights, const Matmul& product) {
  return {weights.shape(), product.tokens, product.gate != nullptr, product.experts_used};
}

gpu::Product describe(const Weights& weights, const Matmul& product, const MatmulTerms& terms) {
  const bool gated = product.gate != nullptr;
  const auto& up = Weights::State::of(weights);
  const auto& gate = gate_of(weights, product);
  const auto rows = static_cast<int>(up.shape.rows);
  const auto columns = static_cast<int>(up.shape.columns);
  const int piece = quant::info_of(up.shape.format).strip.piece;
  const int pieces = ceil_div(columns, piece);
  const int x_stride = product.x_stride != 0 ? static_cast<int>(product.x_stride) : columns;
  const int y_stride = product.y_stride != 0 ? static_cast<int>(product.y_stride) : rows;
  const int slots_per_token = std::max(product.experts_used, 1);
  const bool x_in_vec4s = is_aligned(product.x, 16) && x_stride % 4 == 0 && is_aligned(terms.x_gate.values, 16) &&
                          terms.x_gate.stride % 4 == 0;
  const bool y_in_pairs = !gated && is_aligned(product.y, 8) && y_stride % 2 == 0 && rows % 2 == 0;
  const bool regular_residual =
      product.residual == nullptr ||
      (!gated && !terms.residual_is_gate && product.experts == nullptr && is_aligned(product.residual, 8));
  constexpr int most_regular_stride = 1 << 29;  // so that its bytes are counted in 32 bits
  const bool regular =
      regular_residual && y_stride <= most_regular_stride && (gated ? rows % 8 == 0 : y_in_pairs && rows % 16 == 0);
  const bool only_sums = product.bias == nullptr && (!gated || product.gate_bias == nullptr) &&
                         terms.epilogue.empty() && terms.heads.pairs == 0;
  gpu::Product result{
      .weights = {up.strips(), gate.strips()},
      .gains = {up.gains, gate.gains},
      .biases = {product.bias, gated ? product.gate_bias : product.bias},
      .x = product.x,
      .y = product.y,
      .residual = product.residual,
      .experts = product.experts,
      .matrix_bytes = up.matrix_bytes,
      .gate_matrix_bytes = gate.matrix_bytes,
      .x_stride = x_stride,
      .y_stride = y_stride,
      .bias_strides = {terms.biases_by_token[0] ? rows : 0, terms.biases_by_token[gated ? 1 : 0] ? rows : 0},
      .rows = rows,
      .columns = columns,
      .matrices = static_cast<int>(up.shape.matrices),
      .tiles = ceil_div(rows, gated ? 8 : 16),
      .k_tiles = ceil_div(pieces, 4),
      .whole_k_tiles = x_in_vec4s ? columns / (4 * piece) : 0,
      .short_k_tile = pieces % 4 != 0 ? pieces / 4 : -1,
      .short_quarters = pieces % 4,
      .slots = static_cast<int>(product.tokens) * slots_per_token,
      .slots_per_x = product.x_per_expert ? 1 : slots_per_token,
      .norm = {},
      .x_gate = terms.x_gate,
      .heads = terms.heads,
      .glu = glu_of(product.activation),
      .row_lengths = up.row_length * gate.row_length,
      .gated = gated,
      .residual_is_gate = terms.residual_is_gate,
      .regular = regular,
      .bare = regular && only_sums,
      .skips = terms.skips && product.experts != nullptr,
      .routed_early = false,
      .epilogue_numbers = {}};
  std::ranges::copy(numbers_of(terms.epilogue), result.epilogue_numbers);
  return result;
}

}  // namespace kiln::ops
