#include "ggml/translate.hpp"

#include <array>

#include "ggml/rules.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

std::optional<Objection> add_node(const Host& host, Translation& translation, const abi::Tensor& tensor) {
  if (is_only_view(host, tensor)) return std::nullopt;
  const std::string_view operation = host.operation_of(tensor);
  const Rule rule = rule_for(operation);
  if (rule == nullptr) return Objection{std::string(operation)};
  try {
    Node node(host, translation, tensor);
    rule(node);
    node.finish();
    return std::nullopt;
  } catch (const Objection& objection) {
    return Objection{text::cat(operation, ' ', objection.subject), objection.reason};
  }
}

}  // namespace

bool is_only_view(const Host& host, const abi::Tensor& node) {
  constexpr std::array<std::string_view, 5> views{"NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"};
  return std::ranges::count(views, host.operation_of(node)) > 0;
}

bool computes_something(const Host& host, const abi::Tensor& node) {
  return (node.flags & abi::Tensor::compute_flag) != 0 && !is_empty(node) && !is_only_view(host, node);
}

graph::Program translate(const Host& host, const Residence& residence, const abi::Graph& graph) {
  Translation translation{Values(residence, &graph)};
  const std::span nodes(graph.nodes, graph.node_count);
  // A callback of the scheduler cuts a graph after each node that it watches. llama-imatrix then reads a product's
  // operands, and marks none as an output.
  if (!nodes.empty() && host.operation_of(*nodes.back()).starts_with("MUL_MAT")) {
    for (const abi::Tensor* source : nodes.back()->sources) {
      if (source != nullptr) translation.values.keep(*source);
    }
  }
  for (const abi::Tensor* node : nodes) {
    if (!computes_something(host, *node)) continue;
    if (const auto objection = add_node(host, translation, *node)) {
      throw Error(ErrorCode::refused, text::cat("kiln has no kernel for ", objection->subject));
    }
  }
  return {translation.values.take(), std::move(translation.steps)};
}

Verdict judge(const Host& host, const Residence& residence, const abi::Tensor& node) {
  Translation translation{Values(residence, nullptr)};
  std::optional<Objection> objection = add_node(host, translation, node);
  return {std::move(translation.steps), std::move(objection)};
}

}  // namespace kiln::ggml
