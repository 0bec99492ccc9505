#pragma once

#include "kiln/format.hpp"
#include "quant/floats.cuh"
#include "quant/iq4_nl.cuh"
#include "quant/iq4_xs.cuh"
#include "quant/mxfp4.cuh"
#include "quant/nvfp4.cuh"
#include "quant/q2_k.cuh"
#include "quant/q3_k.cuh"
#include "quant/q4_0.cuh"
#include "quant/q4_1.cuh"
#include "quant/q4_k.cuh"
#include "quant/q5_0.cuh"
#include "quant/q5_1.cuh"
#include "quant/q5_k.cuh"
#include "quant/q6_k.cuh"
#include "quant/q8_0.cuh"

namespace kiln::quant {

/// Calls visit(a value of the format's type, the format, its name, the type's name, its file) for each format.
template <class Visit>
constexpr void for_each_format(const Visit& visit) {
  visit(gpu::F32{}, Format::f32, "f32", "F32", "quant/floats.cuh");
  visit(gpu::F16{}, Format::f16, "f16", "F16", "quant/floats.cuh");
  visit(gpu::BF16{}, Format::bf16, "bf16", "BF16", "quant/floats.cuh");
  visit(gpu::Q4_0{}, Format::q4_0, "q4_0", "Q4_0", "quant/q4_0.cuh");
  visit(gpu::Q4_1{}, Format::q4_1, "q4_1", "Q4_1", "quant/q4_1.cuh");
  visit(gpu::Q5_0{}, Format::q5_0, "q5_0", "Q5_0", "quant/q5_0.cuh");
  visit(gpu::Q5_1{}, Format::q5_1, "q5_1", "Q5_1", "quant/q5_1.cuh");
  visit(gpu::Q8_0{}, Format::q8_0, "q8_0", "Q8_0", "quant/q8_0.cuh");
  visit(gpu::Q2_K{}, Format::q2_k, "q2_k", "Q2_K", "quant/q2_k.cuh");
  visit(gpu::Q3_K{}, Format::q3_k, "q3_k", "Q3_K", "quant/q3_k.cuh");
  visit(gpu::Q4_K{}, Format::q4_k, "q4_k", "Q4_K", "quant/q4_k.cuh");
  visit(gpu::Q5_K{}, Format::q5_k, "q5_k", "Q5_K", "quant/q5_k.cuh");
  visit(gpu::Q6_K{}, Format::q6_k, "q6_k", "Q6_K", "quant/q6_k.cuh");
  visit(gpu::IQ4_NL{}, Format::iq4_nl, "iq4_nl", "IQ4_NL", "quant/iq4_nl.cuh");
  visit(gpu::IQ4_XS{}, Format::iq4_xs, "iq4_xs", "IQ4_XS", "quant/iq4_xs.cuh");
  visit(gpu::MXFP4{}, Format::mxfp4, "mxfp4", "MXFP4", "quant/mxfp4.cuh");
  visit(gpu::NVFP4{}, Format::nvfp4, "nvfp4", "NVFP4", "quant/nvfp4.cuh");
}

}  // namespace kiln::quant
