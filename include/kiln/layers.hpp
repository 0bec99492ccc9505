// The operations of a transformer layer besides products and attention. Results come first. Unless a comment says
// otherwise, a tensor may be f32, f16 or bf16, with any strides, and a result may be one of the inputs but must not
// overlap one in any other way. An operand "repeats" if each of its sizes divides the result's.
#pragma once

#include <vector>

#include "kiln/matmul.hpp"
#include "kiln/tensor.hpp"

namespace kiln {

enum class Op {
  add,         ///< v + operand
  subtract,    ///< v - operand
  multiply,    ///< v * operand
  divide,      ///< v / operand
  swiglu_oai,  ///< g * sigmoid(a * g) * (clamp(operand, -b, b) + 1), where g = min(v, b)
  scale,       ///< v * a + b
  clamp,       ///< v, kept between a and b
  relu,
  silu,
  gelu,  ///< the tanh form
  gelu_erf,
  gelu_quick,
  sigmoid,
  tanh,
};

struct Step {
  Op op = Op::add;
  Tensor operand{};  ///< repeats
  float a = 0;
  float b = 0;
};

/// Passes x, which repeats, through any number of steps, in a kernel that is generated for them. SwiGLU is
/// `{{Op::silu}, {Op::multiply, up}}`.
KILN_API void elementwise(const Device& device, const Tensor& y, const Tensor& x, const std::vector<Step>& steps,
                          Stream stream = nullptr);

/// Copies elements in their order; the shapes may differ. Converts among the float types and i32, from any format to
/// floats, and from floats to q4_0, q4_1, q5_0, q5_1, q8_0, iq4_nl and f8_e4m3.
KILN_API void copy(const Device& device, const Tensor& y, const Tensor& x, Stream stream = nullptr);

/// y[:, i, j, k] = table[:, rows[i, j, k], j, k], converted as by copy(). A row outside the table reads as zeros.
KILN_API void get_rows(const Device& device, const Tensor& y, const Tensor& table, const Tensor& rows,
                       Stream stream = nullptr);
KILN_API void get_rows(const Tensor& y, const Weights& table, const Tensor& rows, Stream stream = nullptr);

/// table[:, rows[i, j, k], j, k] = x[:, i, j, k], converted as by copy(). A row outside the table is not written.
KILN_API void set_rows(const Device& device, const Tensor& table, const Tensor& x, const Tensor& rows,
                       Stream stream = nullptr);

/// y = x + the rows that get_rows() would give: each expert's bias.
KILN_API void add_rows(const Device& device, const Tensor& y, const Tensor& x, const Tensor& table, const Tensor& rows,
                       Stream stream = nullptr);

/// y[0, i, j, k] = the sum of x[:, i, j, k].
KILN_API void sum_rows(const Device& device, const Tensor& y, const Tensor& x, Stream stream = nullptr);

/// y = normalised rows of (x + residual) * weight + bias. The last three are optional, and repeat.
struct Norm {
  Tensor y{};
  Tensor x{};
  Tensor residual{};
  Tensor sum{};  ///< optional: receives x + residual
  Tensor weight{};
  Tensor bias{};
  float epsilon = 1e-5F;
  bool centered = false;  ///< layer norm, not RMS norm
  Stream stream = nullptr;
};

KILN_API void normalize(const Device& device, const Norm& norm);

/// Over rows of x * scale + mask * slope, where x is [key, query, head, sequence]. A fully masked row gives zeros.
struct Softmax {
  Tensor y{};
  Tensor x{};
  Tensor mask{};   ///< optional; repeats, and may have more queries than x
  Tensor sinks{};  ///< optional, [head]: a further score that takes its share and is not stored
  float scale = 1;
  float max_bias = 0;  ///< above 0: ALiBi's slopes
  Stream stream = nullptr;
};

KILN_API void softmax(const Device& device, const Softmax& operation);

/// Rotary position embedding, for up to three tensors in one kernel: queries, keys and values.
struct Rope {
  struct Part {
    Tensor y{};
    Tensor x{};            ///< [column, head, token, sequence]
    Tensor norm_weight{};  ///< optional, f32 [column]: each head is first RMS-normalised and multiplied by this
    Tensor slots{};        ///< optional, [token]: y is a cache, and a token goes to y[:, :, slots[token]]
    bool rotate = true;    ///< false for values, which are only stored
  };

  std::vector<Part> parts{};
  Tensor positions{};  ///< [token]
  int dimensions = 0;  ///< how many columns rotate; default: all from `offset` on
  int offset = 0;
  bool neox = false;  ///< a pair is half of `dimensions` apart, not adjacent
  float base = 10000;
  Tensor frequency_factors{};  ///< optional, f32 [pair]: divisors
  float frequency_scale = 1;
  float attention_factor = 1;
  float yarn_factor = 0;  ///< not 0: YaRN, with the next three
  int original_context = 0;
  float beta_fast = 32;
  float beta_slow = 1;
  float norm_epsilon = 1e-5F;
  Stream stream = nullptr;
};

KILN_API void rope(const Device& device, const Rope& operation);

enum class Scoring { none, softmax, sigmoid, softmax_of_chosen };

/// The best-scoring experts of each token, best first; of equals, the lower number. Choosing all of them sorts.
struct Routing {
  Tensor experts{};  ///< i32 [slot, token]
  Tensor weights{};  ///< optional, [slot, token]: their scores
  Tensor logits{};   ///< [expert, token], of at most 1024 experts
  Tensor bias{};     ///< optional, [expert]: added to the scores for the choice alone
  Scoring scoring = Scoring::softmax;
  bool normalize = false;  ///< divides a token's weights by their sum, or by `least_sum` if that is more
  float least_sum = 0x1p-14F;
  float scale = 1;
  Stream stream = nullptr;
};

KILN_API void select_experts(const Device& device, const Routing& routing);

/// y[:, token] = the sum of x[:, slot, token] * weights[slot, token], plus the optional residual.
KILN_API void combine_experts(const Device& device, const Tensor& y, const Tensor& x, const Tensor& weights,
                              const Tensor& residual = {}, Stream stream = nullptr);

}  // namespace kiln
