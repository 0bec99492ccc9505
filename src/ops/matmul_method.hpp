#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "jit/ladder.hpp"
#include "kiln/matmul.hpp"
#include "matmul/layouts.cuh"
#include "ops/formats.hpp"
#include "ops/matmul_terms.hpp"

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
  [[nodiscard]] int token_bytes(const FormatInfo& format) const;
  [[nodiscard]] int shared_bytes(const FormatInfo& format) const;
  [[nodiscard]] int threads(const FormatInfo& format) const;
  [[nodiscard]] std::string name() const;
};

/// Its kernels are: the product alone (stream, plain); product, pack and, with experts, route (warpgroup, tiled); or
/// expand, pack and finish (library).
jit::Rung rung_of(const Method& method, const FormatInfo& format, bool experts);

jit::Problem recorded_problem(const WeightsShape& shape, bool too_wide_for_f16 = false,
                              Rounding rounding = Rounding::any);

}  // namespace kiln::ops
