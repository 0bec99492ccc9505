#include "ggml/translate.hpp"

#include <cmath>

#include "ggml/node.hpp"
#include "ops/general.hpp"
#include "ops/tensor.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

using Stage = step::Elementwise::Stage;

constexpr std::int64_t longest_sort = 1024;

void chain(const Node& node, const Operand& x, std::vector<Stage> stages) {
  node.emit(step::Elementwise{node.float_result(), x, std::move(stages)});
}

template <Op op>
void unary(const Node& node) {
  chain(node, node.float_source(0), {{op}});
}

template <Op op>
void binary(const Node& node) {
  const Operand operand = node.float_source(1);
  require(operand.elements() <= ops::kLargestCount, "on over 2^30 elements");
  chain(node, node.float_source(0), {{op, operand}});
}

template <Op op>
void with_two_numbers(const Node& node) {
  chain(node, node.float_source(0), {{.op = op, .a = node.real(0), .b = node.real(1)}});
}

void square(const Node& node) { chain(node, node.float_source(0), {{Op::multiply, node.float_source(0)}}); }

/// The gate and what it multiplies are two tensors, or the halves of the rows of one.
template <Op op>
void gated(const Node& node) {
  Operand gate = node.float_source(0);
  Operand up = node.float_source(1);
  if (!up) {
    gate.sizes[0] /= 2;
    up = gate;
    (node.integer(1) != 0 ? gate : up).offset += gate.sizes[0] * gate.strides[0];
  }
  if (op == Op::swiglu_oai) return chain(node, gate, {{op, up, node.real(2), node.real(3)}});
  chain(node, gate, {{op}, {Op::multiply, up}});
}

void require_conversion(const Operand& to, const Operand& from) {
  const auto is_plain = [](const Operand& operand) { return operand.is_float() || operand.is(Integer::i32); };
  if (is_plain(to) && is_plain(from)) return;
  const Operand& blocks = to.is_quantized() ? to : from;
  const bool as_is =
      to.type == from.type && to.has_dense_rows() && from.has_dense_rows() && ops::block_bytes(to.type) % 2 == 0;
  const bool decodes = to.is_float() && from.is_quantized();
  // From 16 bits, many values lie halfway between two levels, where ggml's own quantisers disagree.
  const bool quantizes = from.is(Format::f32) && to.is_quantized() && ops::can_quantize(std::get<Format>(to.type));
  require(as_is || decodes || quantizes, "between these types");
  require(blocks.has_dense_rows(), "with gaps between quantised blocks");
}

void copy(const Node& node) {
  const Operand x = node.source(0);
  const Operand y = node.result();
  require_conversion(y, x);
  const int block = std::max(ops::block_length(x.type), ops::block_length(y.type));
  require((x.is_dense() || x.sizes[0] % block == 0) && (y.is_dense() || y.sizes[0] % block == 0),
          "with a gap inside a quantised block");
  require(x.elements() <= ops::kLargestCount, "on over 2^30 elements");
  node.emit(step::Copy{y, x});
}

void get_rows(const Node& node) {
  const Operand table = node.source(0);
  const Operand rows = node.source(1);
  const Operand y = node.result();
  require_conversion(y, table);
  require(!y.is_quantized() && rows.is(Integer::i32), "between these types");
  require(table.sizes[2] == rows.sizes[1] && table.sizes[3] == rows.sizes[2], "from a table that repeats");
  node.emit(step::GetRows{y, table, rows});
}

void set_rows(const Node& node) {
  const Operand x = node.float_source(0);
  const Operand rows = node.source(1);
  const Operand table = node.partly_written_result();
  require_conversion(table, x);
  node.emit(step::SetRows{table, x, rows});
}

void add_rows(const Node& node) {
  const Operand x = node.float_source(0);
  const Operand table = node.float_source(1);
  const Operand rows = node.dense_source(2);
  require(x.sizes[3] == 1 && table.sizes[2] * table.sizes[3] == 1, "in four dimensions");
  node.emit(step::AddRows{node.float_result(), x, table, rows});
}

void sum_rows(const Node& node) {
  const Operand x = node.float_source(0);
  node.emit(step::SumRows{node.float_result(), x});
}

template <bool centered>
void normalize(const Node& node) {
  const Operand x = node.float_source(0);
  require(node.real(0) >= 0, "with a negative epsilon");
  node.emit(step::Normalize{.y = node.float_result(), .x = x, .epsilon = node.real(0), .centered = centered});
}

void softmax(const Node& node) {
  const Operand x = node.float_source(0);
  const Operand mask = node.float_source(1);
  const Operand sinks = node.float_source(2);
  node.emit(step::Softmax{node.float_result(), x, mask, sinks, node.real(0), node.real(1)});
}

void rope(const Node& node) {
  constexpr int adjacent = 0, neox = 2;
  require(node.integer(2) == adjacent || node.integer(2) == neox, "in several sections");
  if (node.integer(1) == 0) return copy(node);  // as llama.cpp asks when it chooses a place for the frequency factors
  const step::Rotate::Angles angles{.dimensions = node.integer(1),
                                    .offset = node.integer(15),
                                    .original_context = node.integer(4),
                                    .neox = node.integer(2) == neox,
                                    .base = node.real(5),
                                    .frequency_scale = node.real(6),
                                    .yarn_factor = node.real(7),
                                    .attention_factor = node.real(8),
                                    .beta_fast = node.real(9),
                                    .beta_slow = node.real(10)};
  const Operand x = node.float_source(0);
  const Operand positions = node.source(1);
  const Operand factors = node.source(2);
  require(angles.dimensions > 0 && angles.dimensions % 2 == 0 && angles.offset + angles.dimensions <= x.sizes[0] &&
              angles.base > 0 && angles.frequency_scale > 0 && (!factors || factors.rows() == 1),
          "with these dimensions or frequencies");
  node.emit(step::Rotate{{{node.float_result(), x}}, positions, factors, angles});
}

void sort(const Node& node) {
  constexpr int descending = 1;
  const Operand x = node.float_source(0);
  require(node.integer(0) == descending && x.sizes[0] <= longest_sort, "upwards, or of over 1024 values");
  node.emit(step::Route{.experts = node.result(), .logits = x});
}

struct Rule {
  void (*translate)(const Node&);
  int sources;
  unsigned parameters;  ///< a bit for each that may be other than 0
};

/// A null rule computes nothing.
const std::unordered_map<std::string_view, Rule>& rules() {
  static const auto* const table = new std::unordered_map<std::string_view, Rule>{
      {"NONE", {}},
      {"VIEW", {}},
      {"RESHAPE", {}},
      {"PERMUTE", {}},
      {"TRANSPOSE", {}},
      {"ADD", {binary<Op::add>, 2, 0}},
      {"SUB", {binary<Op::subtract>, 2, 0}},
      {"MUL", {binary<Op::multiply>, 2, 0}},
      {"DIV", {binary<Op::divide>, 2, 0}},
      {"SQR", {square, 1, 0}},
      {"SCALE", {with_two_numbers<Op::scale>, 1, 0b11}},
      {"CLAMP", {with_two_numbers<Op::clamp>, 1, 0b11}},
      {"RELU", {unary<Op::relu>, 1, 0b1}},
      {"SILU", {unary<Op::silu>, 1, 0b1}},
      {"GELU", {unary<Op::gelu>, 1, 0b1}},
      {"GELU_ERF", {unary<Op::gelu_erf>, 1, 0b1}},
      {"GELU_QUICK", {unary<Op::gelu_quick>, 1, 0b1}},
      {"SIGMOID", {unary<Op::sigmoid>, 1, 0b1}},
      {"TANH", {unary<Op::tanh>, 1, 0b1}},
      {"REGLU", {gated<Op::relu>, 2, 0b11}},
      {"SWIGLU", {gated<Op::silu>, 2, 0b11}},
      {"GEGLU", {gated<Op::gelu>, 2, 0b11}},
      {"GEGLU_ERF", {gated<Op::gelu_erf>, 2, 0b11}},
      {"GEGLU_QUICK", {gated<Op::gelu_quick>, 2, 0b11}},
      {"SWIGLU_OAI", {gated<Op::swiglu_oai>, 2, 0b1111}},
      {"DUP", {copy, 1, 0}},
      {"CONT", {copy, 1, 0}},
      {"CPY", {copy, 2, 0}},
      {"GET_ROWS", {get_rows, 2, 0}},
      {"SET_ROWS", {set_rows, 3, 0}},
      {"ADD_ID", {add_rows, 3, 0}},
      {"SUM_ROWS", {sum_rows, 1, 0}},
      {"NORM", {normalize<true>, 1, 0b1}},
      {"RMS_NORM", {normalize<false>, 1, 0b1}},
      {"SOFT_MAX", {softmax, 3, 0b11}},
      {"ROPE", {rope, 3, 0b1111'1111'1111'0110}},
      {"ARGSORT", {sort, 1, 0b1}},
      {"MUL_MAT", {translate_product, 2, 0b1011}},
      {"MUL_MAT_ID", {translate_experts_product, 3, 0b1011}},
      {"FLASH_ATTN_EXT", {translate_attention, 5, 0b11111}},
  };
  return *table;
}

/// Returns the objection, if there is one.
std::string add_node(const Host& host, Translation& translation, const abi::Tensor& node) {
  const std::string_view operation = host.operation_of(node);
  const auto found = rules().find(operation);
  if (found == rules().end()) return std::string(operation);
  const Rule& rule = found->second;
  try {
    if (rule.translate != nullptr) rule.translate(Node(host, translation, node, rule.sources, rule.parameters));
    return {};
  } catch (const Declined& declined) {
    return text::cat(operation, ' ', declined.reason);
  }
}

}  // namespace

bool is_only_view(const Host& host, const abi::Tensor& node) {
  const auto found = rules().find(host.operation_of(node));
  return found != rules().end() && found->second.translate == nullptr;
}

bool computes_something(const Host& host, const abi::Tensor& node) {
  return (node.flags & abi::Tensor::compute_flag) != 0 && !is_empty(node) && !is_only_view(host, node);
}

Program translate(const Host& host, const Residence& residence, const abi::Graph& graph) {
  Translation translation{Values(residence, &graph)};
  for (const abi::Tensor* node : std::span(graph.nodes, graph.node_count)) {
    if (!computes_something(host, *node)) continue;
    if (const std::string objection = add_node(host, translation, *node); !objection.empty()) {
      throw Error(ErrorCode::refused, text::cat("kiln has no kernel for ", objection));
    }
  }
  return {translation.values.take(), std::move(translation.steps)};
}

Verdict judge(const Host& host, const Residence& residence, const abi::Tensor& node) {
  Translation translation{Values(residence, nullptr)};
  std::string objection = add_node(host, translation, node);
  return {std::move(translation.steps), std::move(objection)};
}

}  // namespace kiln::ggml
