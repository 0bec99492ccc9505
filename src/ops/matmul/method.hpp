#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "formats/table.hpp"
#include "jit/ladder.hpp"
#include "kiln/matmul.hpp"
#include "matmul/layouts.cuh"
#include "ops/matmul/terms.hpp"

namespace kiln::ops {

/// One configuration of one of the matmul kernels.
struct Method {
  enum class Family { vector, ring_stream, stream, warpgroup, tiled, library, plain };
  /// The `turing` ones do without the instructions that came with Ampere.
  enum class Math { f32, dp4a, f16, f16_turing, int8, int8_turing, fp4, fp4_stand_in, fixed };

  Family family = Family::plain;
  Math math = Math::f32;
  gpu::TileShape shape{};  ///< a stream kernel has only its tokens
  int blocks_per_sm = 1;
  int stream_bytes = 0;  ///< the shared memory that a stream kernel may divide up
  int group_steps = 0;

  [[nodiscard]] bool streams() const { return family <= Family::stream; }
  [[nodiscard]] bool in_halves() const { return math == Math::f16 || math == Math::f16_turing; }

  [[nodiscard]] Rounding rounding() const;

  /// One token's span of x, in the form that the kernel reads.
  [[nodiscard]] int token_bytes(const quant::FormatInfo& format) const;
  [[nodiscard]] int shared_bytes(const quant::FormatInfo& format) const;
  [[nodiscard]] int threads(const quant::FormatInfo& format) const;
  [[nodiscard]] std::string name() const;
};

/// Its kernels are: the product alone (stream, plain); product, pack and, with experts, route (warpgroup, tiled); or
/// expand, pack and finish (library).
jit::Rung rung_of(const Method& method, const quant::FormatInfo& format, bool experts);

}  // namespace kiln::ops
