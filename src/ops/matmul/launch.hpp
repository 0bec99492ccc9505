// From a checked product to its launches.
#pragma once

#include <span>

#include "ops/matmul/family.hpp"

namespace kiln::ops {

/// What a host may ask of one product beyond the fields of Matmul.
struct MatmulTerms {
  Rounding rounding = Rounding::any;
  bool skips = false;  ///< a slot whose expert is -1 gets zeros, with no bias or residual, instead of NaN
  std::span<const ChainStep> epilogue{};  ///< after the gate. It has no operands, and the product no residual
  bool residual_is_gate = false;          ///< the residual has the gate's results, before their activation
  std::int64_t all_matrices = 0;          ///< if the weights are a part of so many, which then decide the kernels
};

/// x is divided by the root of its mean square plus epsilon, and multiplied by the weight. No weight means no norm.
struct InputNorm {
  const float* weight = nullptr;  ///< constant: it is read before the previous kernel has ended
  float epsilon = 0;
};

struct GroupPart {
  const Weights* weights;
  Matmul product;
};

/// The kernels of a bucket's ladder. `shape` is only recorded.
[[nodiscard]] const MatmulKernels& kernels_of(Planner& planner, const Bucket& bucket, const WeightsShape& shape = {});

/// Any number of tokens, on the best kernels or on those given. The product's own stream is not read. A gate in
/// another format than the weights takes the best kernels, and allows no residual or epilogue.
void plan_matmul(Planner& planner, const Weights& weights, const Matmul& product, const MatmulTerms& terms = {});
void plan_matmul(Planner& planner, const MatmulKernels& kernels, const Weights& weights, const Matmul& product,
                 const MatmulTerms& terms = {});

/// Whether the best kernels read the weights' gains.
[[nodiscard]] bool computes_in_halves(Planner& planner, const Weights& weights, const Matmul& product,
                                      const MatmulTerms& terms);

/// Several products of one token, with the norm before them. They share x and its length, and none writes what another
/// reads. Up to three share a launch. Only a single one may have a gate or experts. x is kept as precise as f16.
/// Returns false, with nothing launched, unless the one-token kernel serves them all.
[[nodiscard]] bool plan_group(Planner& planner, std::span<const GroupPart> parts, const InputNorm& norm,
                              const MatmulTerms& terms = {});

void plan_strided(Planner& planner, const StridedJob& job, const Bucket& bucket);

/// What the kernels are told of a product that is small enough for one launch.
[[nodiscard]] gpu::Product describe(const Weights& weights, const Matmul& product, const MatmulTerms& terms = {});

[[nodiscard]] MatmulProblem problem_of(const Weights& weights, const Matmul& product);

}  // namespace kiln::ops
