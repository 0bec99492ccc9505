// The closed set of kernels on views. The operations choose from it, and warm-up compiles it.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "jit/ladder.hpp"
#include "kiln/layers.hpp"
#include "ops/matmul/strided_plan.hpp"

namespace kiln::ops {

/// A general kernel takes any type, stride and length. The others take aligned f32 rows, and are faster.
enum class LayerKernel {
  elementwise_general,
  copy,
  add,
  multiply,
  scale,
  gelu,
  bias_gelu,
  swiglu,
  geglu,
  swiglu_oai,
  soft_cap,
  norm_general,
  norm,
  norm_with_extras,
  softmax_general,
  softmax,
  long_softmax,
  rope_general,
  rope,
  combine_general,
  combine,
  select_experts,
  sum_rows,
};

enum class BlockKernel { decode, quantize, decode_weights };

/// The kernel that has these steps compiled in, if any has.
[[nodiscard]] std::optional<LayerKernel> fused_kernel(const std::vector<Step>& steps);

[[nodiscard]] bool can_quantize(Format format);

/// The ladders that do not depend on a format; those for views of one, such as a KV cache; and that of get_rows() on
/// repacked weights.
[[nodiscard]] std::vector<jit::Ladder> layer_ladders();
[[nodiscard]] std::vector<jit::Ladder> view_ladders(Format format);
[[nodiscard]] jit::Ladder weight_rows_ladder(Format format);

/// What takes rows of a table, whether it is repacked or not.
[[nodiscard]] std::vector<jit::Ladder> table_ladders(Format format);

/// Each is selected at its first use on a device.
[[nodiscard]] const Kernel& layer_kernel(const Device& device, LayerKernel which);
[[nodiscard]] const Kernel& block_kernel(const Device& device, Format format, BlockKernel which);
[[nodiscard]] const jit::Choice& strided_kernel(const Device& device, Format format, StridedKernel top);

/// `function<the format's type, further arguments>`, of a header in kernels-src.
[[nodiscard]] Candidate format_kernel(std::string_view header, std::string_view function, Format format,
                                      std::string_view further = "");
[[nodiscard]] jit::Problem view_problem(Format format);

}  // namespace kiln::ops
