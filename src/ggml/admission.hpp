// Which nodes kiln takes, and which of those it runs on the GPU. Each reason against one is logged once.
#pragma once

#include "ggml/gpu.hpp"

namespace kiln::ggml {

/// The answer to ggml's scheduler. A node that writes into another tensor's memory goes where that tensor does, even if
/// kiln has no kernel for it: the scheduler would abort, or let the CPU write to an address on the GPU.
[[nodiscard]] bool accepts(Gpu& gpu, const abi::Tensor& node);

/// Whether a node of a graph that kiln was given must go to the CPU. An rpc-server is given nodes without being asked.
[[nodiscard]] bool needs_cpu(Gpu& gpu, const abi::Tensor& node);

}  // namespace kiln::ggml
