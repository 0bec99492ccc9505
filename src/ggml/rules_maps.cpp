// The rules of the element-wise functions.
#include "ggml/rules.hpp"
#include "ops/map/map.hpp"

namespace kiln::ggml {
namespace {

using ops::Function;

/// The parameter that says which activation a node is. Host::operation_of() has read it.
constexpr int which_function = 0;

void emit_chain(Node& node, const Tensor& x, ops::Chain chain) {
  node.emit(ops::Map{node.result(), x, std::move(chain)});
}

/// A function of the source and, if it takes an operand, of the next one.
template <Function F>
void arithmetic(Node& node) {
  emit_chain(node, node.source(0), {{F, ops::takes_operand(F) ? node.source(1) : Tensor{}}});
}

template <Function F>
void activation(Node& node) {
  node.ignore_parameters({which_function});
  arithmetic<F>(node);
}

template <Function F>
void with_two_numbers(Node& node) {
  emit_chain(node, node.source(0), {{.function = F, .a = node.real(0), .b = node.real(1)}});
}

void negate(Node& node) {
  node.ignore_parameters({which_function});
  emit_chain(node, node.source(0), {{.function = Function::scale, .a = -1, .b = -0.0F}});
}

void xielu(Node& node) {
  constexpr int negative_factor = 1, positive_factor = 2, slope = 3, ceiling = 4;
  node.ignore_parameters({which_function});
  const Tensor x = node.source(0);
  emit_chain(node, x,
             {{.function = Function::xielu_curve, .a = node.real(positive_factor), .b = node.real(ceiling)},
              {Function::xielu_blend, x, node.real(negative_factor), node.real(slope)}});
}

/// Words of i32 pass through a chain of no steps unchanged, as if they were f32.
void repeat(Node& node) {
  Tensor x = node.source(0), y = node.result();
  if (ops::is(x, Integer::i32)) x.type = y.type = Format::f32;
  node.emit(ops::Map{y, x});
}

/// The gate and what it multiplies are two tensors, or the halves of the rows of one.
template <Function F>
void gated(Node& node) {
  constexpr int swapped = 1, slope = 2, limit = 3;
  node.ignore_parameters({which_function});
  Tensor gate = node.source(0), up = node.source(1);
  const bool gate_is_second = node.integer(swapped) != 0;
  if (!ops::given(up)) {
    const std::int64_t half = gate.sizes[0] / 2;
    up = ops::sliced(gate, 0, gate_is_second ? 0 : half, half);
    gate = ops::sliced(gate, 0, gate_is_second ? half : 0, half);
  }
  if (F == Function::swiglu_oai) return emit_chain(node, gate, {{F, up, node.real(slope), node.real(limit)}});
  if (F == Function::swiglu_clamped) return emit_chain(node, gate, {{F, up, node.real(limit)}});
  emit_chain(node, gate, {{F}, {Function::multiply, up}});
}

}  // namespace

Rules map_rules() {
  return {
      {"ADD", arithmetic<Function::add>},
      {"SUB", arithmetic<Function::subtract>},
      {"MUL", arithmetic<Function::multiply>},
      {"DIV", arithmetic<Function::divide>},
      {"SQR", arithmetic<Function::square>},
      {"SQRT", arithmetic<Function::root>},
      {"LOG", arithmetic<Function::log>},
      {"SIN", arithmetic<Function::sine>},
      {"COS", arithmetic<Function::cosine>},
      {"REPEAT", repeat},
      {"LEAKY_RELU", with_two_numbers<Function::leaky_relu>},
      {"SCALE", with_two_numbers<Function::scale>},
      {"CLAMP", with_two_numbers<Function::clamp>},
      {"RELU", activation<Function::relu>},
      {"SILU", activation<Function::silu>},
      {"GELU", activation<Function::gelu>},
      {"GELU_ERF", activation<Function::gelu_erf>},
      {"GELU_QUICK", activation<Function::gelu_quick>},
      {"SIGMOID", activation<Function::sigmoid>},
      {"TANH", activation<Function::tanh>},
      {"SOFTPLUS", activation<Function::softplus>},
      {"ABS", activation<Function::absolute>},
      {"SGN", activation<Function::sign>},
      {"STEP", activation<Function::step>},
      {"ELU", activation<Function::elu>},
      {"HARDSIGMOID", activation<Function::hard_sigmoid>},
      {"HARDSWISH", activation<Function::hard_swish>},
      {"EXP", activation<Function::exp>},
      {"EXPM1", activation<Function::expm1>},
      {"FLOOR", activation<Function::floor>},
      {"CEIL", activation<Function::ceiling>},
      {"ROUND", activation<Function::round>},
      {"TRUNC", activation<Function::truncate>},
      {"NEG", negate},
      {"XIELU", xielu},
      {"REGLU", gated<Function::relu>},
      {"SWIGLU", gated<Function::silu>},
      {"GEGLU", gated<Function::gelu>},
      {"GEGLU_ERF", gated<Function::gelu_erf>},
      {"GEGLU_QUICK", gated<Function::gelu_quick>},
      {"SWIGLU_OAI", gated<Function::swiglu_oai>},
      {"SWIGLU_CLAMP", gated<Function::swiglu_clamped>},
  };
}

}  // namespace kiln::ggml
