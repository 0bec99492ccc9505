#pragma once

#include <memory>
#include <span>

#include "jit/engine.hpp"
#include "kiln/matmul.hpp"
#include "ops/formats.hpp"

namespace kiln {

struct Weights::State {
  static const State& of(const Weights& weights) { return *weights.state_; }

  std::shared_ptr<jit::Engine> engine;
  WeightsShape shape;
  std::int64_t matrix_bytes = 0;
  cuda::Memory memory;  ///< the repacked matrices (quant/strips.cuh), then their gains
  bool too_wide_for_f16 = false;

  [[nodiscard]] const gpu::u8* strips() const { return memory.data<gpu::u8>(); }
  [[nodiscard]] const float* gains() const {
    return reinterpret_cast<const float*>(strips() + shape.matrices * matrix_bytes);
  }
};

namespace ops {

/// Throws unless kiln takes weights of this shape.
void check_shape(const WeightsShape& shape);

jit::Ladder repack_ladder(const WeightsShape& shape);

/// The power of two that a matrix's scales are multiplied by when its weights become f16.
struct Gain {
  float value = 1;
  bool too_wide = false;  ///< some columns would lose precision beside the largest
};

/// From the largest magnitude of each span.
Gain gain_for(const FormatInfo& format, std::span<const float> peaks);

}  // namespace ops
}  // namespace kiln
