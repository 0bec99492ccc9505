// Launches of the one-token kernels, which take several products at once.
#pragma once

#include <span>

#include "ops/matmul/family.hpp"
#include "ops/matmul/vector_geometry.hpp"

namespace kiln::ops {

/// There are kernels of the one-token family for each of the products. Products in different formats share a launch if
/// a kernel for just that mix can be had, and otherwise those of one format that follow each other do.
void launch_vectors(Planner& planner, std::span<const MatmulKernels* const> kernels,
                    const gpu::VectorProducts& products, VectorSharing sharing);

/// One launch with a given geometry, for tuning.
void launch(Planner& planner, const MatmulKernels& kernels, const gpu::Product& product, const VectorPlan& plan);

/// The ladder of a mix of formats that a record names.
[[nodiscard]] jit::Ladder recorded_mix(const jit::Problem& problem, const Profile& profile);

}  // namespace kiln::ops
