#include "ggml/values.hpp"

#include <span>

#include "ggml_abi/host.hpp"

namespace kiln::ggml {

using Kind = Value::Kind;

Values::Values(const Residence& residence, const abi::Graph* graph)
    : residence_(residence), has_graph_(graph != nullptr) {
  if (graph == nullptr) return;
  const std::span nodes(graph->nodes, graph->node_count);
  std::unordered_map<const abi::Tensor*, int> uses_here(2 * nodes.size());
  for (const abi::Tensor* node : nodes) {
    for (const abi::Tensor* source : node->sources) {
      if (source != nullptr) ++uses_here[source];
    }
  }
  // A node that nothing reads is what the graph is for.
  for (const abi::Tensor* node : nodes) {
    const int uses = use_count(*graph, *node);
    if ((node->flags & abi::Tensor::output_flag) != 0 || uses <= 0 || uses != uses_here[node]) {
      seen_outside_.insert(&owner_of(*node));
    }
    if (node->viewed == nullptr && node->operation != abi::Tensor::leaf && type_of(*node)) {
      results_.push_back(node);
      result_buffers_.insert(node->buffer);
    }
  }
}

// An rpc-server is not told which buffers ggml reuses. There, an input looks like weights until a result lies over it.
bool Values::is_lasting(const abi::Tensor& owner) const {
  if (!residence_.is_lasting(owner)) return false;
  if (!result_buffers_.contains(owner.buffer)) return true;
  return std::ranges::none_of(results_, [&, end = owner.data + bytes_of(owner)](const abi::Tensor* result) {
    return result->data < end && owner.data < result->data + bytes_of(*result);
  });
}

Operand Values::operand_of(const abi::Tensor& tensor, Kind kind_if_new) {
  const abi::Tensor& owner = owner_of(tensor);
  const auto [entry, is_new] = numbers_.try_emplace(&owner, static_cast<int>(values_.size()));
  if (is_new) values_.push_back({is_lasting(owner) ? Kind::lasting : kind_if_new, owner.data, bytes_of(owner)});
  return {entry->second, tensor.viewed != nullptr ? tensor.view_offset : 0, type_of(tensor).value_or(Format::f32),
          tensor.sizes, tensor.strides};
}

Operand Values::read(const abi::Tensor& tensor) { return operand_of(tensor, Kind::input); }

Operand Values::write(const abi::Tensor& node) {
  if (node.viewed != nullptr) return read(node);
  return operand_of(node, has_graph_ && !seen_outside_.contains(&node) ? Kind::local : Kind::result);
}

Operand Values::overwrite(const abi::Tensor& node) {
  Operand operand = write(node);
  const Value old = values_[operand.value];
  if (node.viewed != nullptr && old.kind == Kind::local && operand.is_dense() && bytes_of(node) == old.bytes) {
    operand.value = numbers_[node.viewed] = static_cast<int>(values_.size());
    values_.push_back(old);
  }
  return operand;
}

Operand Values::temporary(Type type, const Sizes& sizes) {
  const Operand operand = Operand{.value = static_cast<int>(values_.size()), .type = type}.reshaped(sizes);
  values_.push_back({.bytes = static_cast<std::size_t>(operand.strides[3] * sizes[3])});
  return operand;
}

bool Values::may_repack(const abi::Tensor& tensor) const {
  return tensor.viewed == nullptr && is_lasting(tensor) && residence_.may_repack(tensor);
}

}  // namespace kiln::ggml
