#include "ops/matmul/two_formats.hpp"

#include <algorithm>

#include "platform/text.hpp"

namespace kiln::ops {

using text::cat;

TwoFormats::TwoFormats(Format matrix, Format gate)
    : matrix_(quant::info_of(matrix)),
      gate_(quant::info_of(gate)),
      type_(cat("TwoFormats<", Method{}.staged_type(matrix_), ", ", Method{}.staged_type(gate_, matrix_.codebook_bytes),
                ">")),
      info_(gate_.strip.bytes() > matrix_.strip.bytes() ? gate_ : matrix_) {
  info_.type = type_;
  info_.header = "matmul/two_formats.cuh";
  info_.coding = gpu::Coding::linear;  // the type stages its own codebooks
  info_.has_digits = false;
  info_.codebook_bytes = matrix_.codebook_bytes + gate_.codebook_bytes;
}

Method TwoFormats::method(const Method& of_matrix, const Method& of_gate) const {
  Method method = info_.format == gate_.format ? of_gate : of_matrix;
  method.group_steps = std::min(of_matrix.group_steps, of_gate.group_steps);
  method.codebook_copies = 1;
  return method;
}

jit::Rung TwoFormats::rung(const Method& method) const {
  jit::Rung rung = rung_of(method, info_, true);
  rung.kernels.front().source.insert(0, cat("#include \"", matrix_.header, "\"\n#include \"", gate_.header, "\"\n"));
  rung.specialised = true;
  return rung;
}

}  // namespace kiln::ops
