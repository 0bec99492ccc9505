#pragma once

#include <cstddef>
#include <functional>

#include "cuda/handles.hpp"
#include "measure/gpu.hpp"

namespace kiln::measure {

/// A chain must read this much before it reads anything again, or the L2 cache flatters it.
inline constexpr std::size_t rotation_bytes = 400'000'000;

/// How many distinct operands of this size make up `rotation_bytes`; at most 4096.
int rotation_length(std::size_t bytes);

/// Microseconds a link: the median over replays of a CUDA graph that holds launch(0) to launch(length - 1), on the
/// GPU's stream. launch(0) first runs uncaptured, which pays for compiling, and a short chain is repeated within the
/// graph, which hides the graph's own start. Takes about 5 ms, or four replays if those take longer.
double time_chain(const Gpu& gpu, int length, const std::function<void(int)>& launch);

/// The same without a CUDA graph, for use inside a host: while any stream is captured, another thread's wait for the
/// whole context fails. A link of a few microseconds is then bound by the host.
[[nodiscard]] double time_launches(const cuda::GpuPtr& gpu, Stream stream, int length,
                                   const std::function<void(int)>& launch);

/// Bytes a second of a kernel that only reads 1 GB. A product's memory limit is its weights' bytes over this.
double read_bandwidth(const Gpu& gpu);

}  // namespace kiln::measure
