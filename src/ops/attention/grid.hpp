// How an attention is spread over blocks, launches and scratch memory. Pure functions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "attention/layout.cuh"
#include "kiln/kernel.hpp"

namespace kiln::ops {

inline constexpr std::size_t most_attention_scratch = 64 << 20;

/// What a launch may use.
struct AttentionRoom {
  int multiprocessors = 0;
  int resident_blocks = 0;  ///< of the main kernel, on each multiprocessor
  std::span<std::uint32_t> flags{};
  std::span<std::byte> mailboxes{};
  std::function<std::byte*(std::size_t)> scratch{};  ///< asked once at most, for no more than most_attention_scratch
};

struct SplitLaunch {
  gpu::attention::SplitArguments arguments;
  Dim3 grid;
};

SplitLaunch split_launch(const gpu::attention::Operands& operands, int sequences,
                         const gpu::attention::DirectLayout& layout, const AttentionRoom& room);
SplitLaunch split_launch(const gpu::attention::Operands& operands, int sequences,
                         const gpu::attention::SplitLayout& layout, const AttentionRoom& room);
SplitLaunch split_launch(const gpu::attention::Operands& operands, int sequences,
                         const gpu::attention::PortableLayout& layout, const AttentionRoom& room);

/// Whether each of the direct kernel's blocks should have a multiprocessor of its own. Left to themselves, they go
/// wherever the previous kernel leaves room, and two that meet take twice as long.
bool keeps_apart(const gpu::attention::SplitArguments& arguments, std::int64_t blocks, const AttentionRoom& room);

struct SlicedLaunch {
  gpu::attention::SlicedArguments arguments;
  unsigned blocks;
  Launch merge;  ///< only with splits
};

SlicedLaunch sliced_launch(const gpu::attention::Operands& operands, int sequences,
                           const gpu::attention::SlicedLayout& layout, const AttentionRoom& room);

struct PassLaunch {
  gpu::attention::PassArguments arguments;
  unsigned prepare_blocks;
};

/// The passes of a tile kernel, in order.
std::vector<PassLaunch> pass_launches(const gpu::attention::Operands& operands, int sequences,
                                      const gpu::attention::TileLayout& layout, const AttentionRoom& room);

}  // namespace kiln::ops
