// One rule for each of ggml's operations. A rule only says what the node means: the operation knows what it can do.
#include <unordered_map>

#include "ggml/node.hpp"
#include "ops/experts/routing.hpp"
#include "ops/map/map.hpp"
#include "ops/reduce/norm.hpp"
#include "ops/reduce/softmax.hpp"
#include "ops/reduce/sum.hpp"
#include "ops/rope/rope.hpp"
#include "ops/rows/concat.hpp"
#include "ops/rows/copy.hpp"
#include "ops/rows/table.hpp"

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
  emit_chain(node, gate, {{F}, {Function::multiply, up}});
}

/// From 16 bits, many values lie halfway between two levels, where ggml's own quantisers disagree.
void require_same_rounding(const Tensor& to, const Tensor& from) {
  require(!ops::is_quantized(to) || !ops::is_float(from) || ops::is(from, Format::f32), "between these types");
}

void copy(Node& node) {
  constexpr int destination = 1;  // CPY's result is a view of it
  node.ignore_source(destination);
  const Tensor x = node.source(0), y = node.result();
  require_same_rounding(y, x);
  node.emit(ops::Copy{y, x});
}

void concat(Node& node) {
  constexpr int dimension = 0;
  const Tensor first = node.source(0), second = node.source(1);
  node.emit(ops::Concat{node.result(), first, second, node.integer(dimension)});
}

void get_rows(Node& node) {
  const Tensor table = node.source(0), rows = node.source(1);
  require(table.sizes[2] == rows.sizes[1] && table.sizes[3] == rows.sizes[2], "from a table that repeats");
  node.emit(ops::GetRows{node.result(), {table}, rows});
}

void set_rows(Node& node) {
  constexpr int destination = 2;  // the result is a view of it
  node.ignore_source(destination);
  const Tensor x = node.source(0), rows = node.source(1), table = node.partly_written_result();
  require_same_rounding(table, x);
  node.emit(ops::SetRows{table, x, rows});
}

void add_rows(Node& node) {
  const Tensor x = node.source(0), table = node.source(1), rows = node.dense_source(2);
  require(x.sizes[3] == 1 && table.sizes[2] * table.sizes[3] == 1, "in four dimensions");
  node.emit(ops::AddRows{node.result(), x, table, rows});
}

void sum_rows(Node& node) {
  const Tensor x = node.source(0);
  node.emit(ops::SumRows{node.result(), x});
}

template <ops::Statistic Statistic>
void norm(Node& node) {
  constexpr int epsilon = 0;
  const Tensor x = node.source(0);
  node.emit(ops::Norm{node.result(), x, Statistic, node.real(epsilon)});
}

void softmax(Node& node) {
  constexpr int scale = 0, max_bias = 1;
  const Tensor x = node.source(0), mask = node.source(1), sinks = node.source(2);
  node.emit(ops::Softmax{{node.result(), x, mask, sinks, node.real(scale), node.real(max_bias)}});
}

void rope(Node& node) {
  constexpr int dimensions = 1, mode = 2, original_context = 4, base = 5, frequency_scale = 6, yarn_factor = 7,
                attention_factor = 8, beta_fast = 9, beta_slow = 10, sections = 11, offset = 15;
  constexpr int adjacent = 0, neox = 2;
  require(node.integer(mode) == adjacent || node.integer(mode) == neox, "in several sections");
  node.ignore_parameters({sections, sections + 1, sections + 2, sections + 3});
  const Tensor x = node.source(0);
  ops::Rope rope{{.positions = node.source(1),
                  .dimensions = node.integer(dimensions),
                  .offset = node.integer(offset),
                  .neox = node.integer(mode) == neox,
                  .base = node.real(base),
                  .frequency_factors = node.source(2),
                  .frequency_scale = node.real(frequency_scale),
                  .attention_factor = node.real(attention_factor),
                  .yarn_factor = node.real(yarn_factor),
                  .original_context = node.integer(original_context),
                  .beta_fast = node.real(beta_fast),
                  .beta_slow = node.real(beta_slow)}};
  if (rope.dimensions == 0) return copy(node);  // as llama.cpp asks when it chooses a place for the frequency factors
  rope.parts = {{node.result(), x}};
  node.emit(std::move(rope));
}

void sort(Node& node) {
  constexpr int order = 0, descending = 1;
  require(node.integer(order) == descending, "upwards");
  const Tensor x = node.source(0);
  node.emit(ops::Routing{{.experts = node.result(), .logits = x, .scoring = Scoring::none}});
}

}  // namespace

Rule rule_for(std::string_view operation) {
  static const auto* const rules = new std::unordered_map<std::string_view, Rule>{
      {"ADD", arithmetic<Function::add>},
      {"SUB", arithmetic<Function::subtract>},
      {"MUL", arithmetic<Function::multiply>},
      {"DIV", arithmetic<Function::divide>},
      {"SQR", arithmetic<Function::square>},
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
      {"REGLU", gated<Function::relu>},
      {"SWIGLU", gated<Function::silu>},
      {"GEGLU", gated<Function::gelu>},
      {"GEGLU_ERF", gated<Function::gelu_erf>},
      {"GEGLU_QUICK", gated<Function::gelu_quick>},
      {"SWIGLU_OAI", gated<Function::swiglu_oai>},
      {"DUP", copy},
      {"CONT", copy},
      {"CPY", copy},
      {"CONCAT", concat},
      {"GET_ROWS", get_rows},
      {"SET_ROWS", set_rows},
      {"ADD_ID", add_rows},
      {"SUM_ROWS", sum_rows},
      {"NORM", norm<ops::Statistic::variance>},
      {"RMS_NORM", norm<ops::Statistic::rms>},
      {"L2_NORM", norm<ops::Statistic::length>},
      {"SOFT_MAX", softmax},
      {"ROPE", rope},
      {"ARGSORT", sort},
      {"MUL_MAT", translate_product},
      {"MUL_MAT_ID", translate_experts_product},
      {"FLASH_ATTN_EXT", translate_attention},
  };
  const auto found = rules->find(operation);
  return found != rules->end() ? found->second : nullptr;
}

}  // namespace kiln::ggml
