// The pass that converts x for the many-token families.
#pragma once

#include "ops/matmul/family.hpp"

namespace kiln::ops {

/// `image` is the type, in `header`, that says how x is laid out.
inline Candidate pack_kernel(std::string_view header, const std::string& image, bool normed = false) {
  Candidate pack = jit::builtin_kernel(text::cat(normed ? "norm." : "", "pack.", image), {header},
                                       text::cat("pack_activations<", image, normed ? ", true>" : ", false>"));
  pack.shared_bytes = gpu::kPackSharedBytes;
  return pack;
}

/// The pass is the rung's second kernel, and with a norm or a gate on x its third.
inline void launch_packing(Planner& planner, const MatmulKernels& kernels, const gpu::Product& product,
                           const gpu::Packed& packed, int threads) {
  const Dim3 grid(product.slots / product.slots_per_x, product.k_tiles / packed.segment_k_tiles);
  planner.launch(kernels.choice, product.norm.weight != nullptr || product.x_gate.values != nullptr ? 2 : 1,
                 {.grid = grid, .block = Dim3(threads)}, product, packed);
}

/// As many whole tiles of tokens as fit in the scratch memory.
inline std::int64_t most_packed_slots(const MatmulKernels& kernels, const MatmulProblem& problem) {
  const int tile = kernels.method.shape.tokens;
  const auto k_tiles = gpu::ceil_div<std::int64_t>(problem.weights.columns, kernels.format.strip.k_tile());
  const std::int64_t slots =
      std::min(most_launch_slots, most_packed_bytes / (k_tiles * kernels.method.token_bytes(kernels.format)));
  return slots > tile ? slots - slots % tile : slots;
}

}  // namespace kiln::ops
