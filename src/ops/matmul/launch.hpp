// From a checked product to its launches.
#pragma once

#include <span>

#include "ops/experts/combine.hpp"
#include "ops/matmul/describe.hpp"
#include "ops/matmul/family.hpp"

namespace kiln::ops {

struct GroupPart {
  const Weights* weights;
  Matmul product;
  gpu::Heads heads{};  ///< this and the next stand for those of the terms
  std::array<bool, 2> biases_by_token{};
};

[[nodiscard]] MatmulTerms terms_for(const GroupPart& part, MatmulTerms terms);

/// The kernels of a bucket's ladder. `shape` is only recorded.
[[nodiscard]] const MatmulKernels& kernels_of(Planner& planner, const Bucket& bucket, const WeightsShape& shape = {});

/// The best for one of these parts, or for a part by itself. Null unless they take it whole, in a group.
[[nodiscard]] const MatmulKernels* kernels_in_group(Planner& planner, std::span<const GroupPart> parts,
                                                    const GroupPart& part, const MatmulTerms& terms);

/// Any number of tokens, on the best kernels or on those given. The product's own stream is not read. A gate in
/// another format than the weights takes the best kernels, and allows no residual or epilogue.
void plan_matmul(Planner& planner, const Weights& weights, const Matmul& product, const MatmulTerms& terms = {});
void plan_matmul(Planner& planner, const MatmulKernels& kernels, const Weights& weights, const Matmul& product,
                 const MatmulTerms& terms = {});

/// Whether the best kernels read the weights' gains.
[[nodiscard]] bool computes_in_halves(Planner& planner, const Weights& weights, const Matmul& product,
                                      const MatmulTerms& terms);

/// Several products of one x, with the norm before them. None writes what another reads, and only a single one may have
/// a gate or experts. Up to three share a launch, or the pass that packs x. Returns false if their kernels cannot do
/// that: then the norm and each product are to be run by themselves.
[[nodiscard]] bool plan_group(Planner& planner, std::span<const GroupPart> parts, const gpu::InputNorm& norm,
                              const MatmulTerms& terms = {});

/// Experts with nothing but a bias, and the sum whose x is their y. The sum's tensors are dense f32. Where one launch
/// does both, that y is not written.
void plan_summed(Planner& planner, const Weights& weights, const Matmul& product, const CombineExperts& sum,
                 const MatmulTerms& terms = {});

void plan_strided(Planner& planner, const StridedJob& job, const Bucket& bucket);

}  // namespace kiln::ops
