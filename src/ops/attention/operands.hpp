// From what the caller wrote to what the kernels read. Anything that they cannot take throws invalid_argument.
#pragma once

#include <array>

#include "attention/arguments.cuh"
#include "kiln/attention.hpp"

namespace kiln::ops {

inline constexpr std::array attention_formats{Format::f16,  Format::bf16, Format::q8_0,   Format::q4_0,    Format::q4_1,
                                              Format::q5_0, Format::q5_1, Format::iq4_nl, Format::f8_e4m3, Format::f32};

/// The shape with its defaults filled in.
AttentionShape checked(AttentionShape shape);

/// `shape` is checked(operation.shape), and has a query at least.
gpu::attention::Operands operands_of(const Attention& operation, const AttentionShape& shape);

inline Format value_format(const AttentionShape& shape) { return shape.value_format.value_or(shape.key_format); }

}  // namespace kiln::ops
