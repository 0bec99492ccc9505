// A checked product, as the kernels and the planner see it.
#pragma once

#include <array>
#include <span>

#include "formats/weights.hpp"
#include "matmul/arguments.cuh"
#include "ops/map/chain.hpp"
#include "ops/matmul/rounding.hpp"

namespace kiln::ops {

struct MatmulKernels;

/// What a host may ask of one product beyond the fields of Matmul.
struct MatmulTerms {
  Rounding rounding = Rounding::any;
  bool skips = false;  ///< a slot whose expert is -1 gets zeros, with no bias or residual, instead of NaN
  std::span<const ChainStep> epilogue{};  ///< after the gate. It has no operands, and the product no residual
  bool residual_is_gate = false;          ///< the residual has the gate's results, before their activation
  std::int64_t all_matrices = 0;          ///< if the weights are a part of so many, which then decide the kernels
  gpu::Heads heads{};                     ///< with `pairs` above 0, and no gate, epilogue, residual or experts
  std::array<bool, 2> biases_by_token{};  ///< the bias, or the gate's, has a row for each token. Not with experts
  gpu::InputGate x_gate{};                ///< only for plan_group(), and not beside a norm
  std::span<const MatmulKernels* const> kernels{};  ///< for trials: these serve their formats, and not the best
};

[[nodiscard]] gpu::Glu glu_of(Activation activation);

/// Without a gate, the weights themselves.
[[nodiscard]] const Weights::State& gate_of(const Weights& weights, const Matmul& product);

/// What the kernels are told of a product that is small enough for one launch.
[[nodiscard]] gpu::Product describe(const Weights& weights, const Matmul& product, const MatmulTerms& terms = {});

[[nodiscard]] MatmulProblem problem_of(const Weights& weights, const Matmul& product);

}  // namespace kiln::ops
