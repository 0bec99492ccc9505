#include "ggml/values.hpp"

#include <span>

#include "ggml_abi/host.hpp"

namespace kiln::ggml {

using Kind = graph::Value::Kind;

std::optional<Type> type_of(const abi::Tensor& tensor) {
  if (const auto integer = static_cast<Integer>(tensor.type); integer == Integer::i32 || integer == Integer::i64) {
    return integer;
  }
  const auto format = static_cast<Format>(tensor.type);
  return std::ranges::count(formats(), format) > 0 ? std::optional<Type>(format) : std::nullopt;
}

static Type stand_in_for(const abi::Tensor& tensor) { return type_of(tensor).value_or(Format::bf16); }

std::size_t bytes_of(const abi::Tensor& tensor) {
  const std::size_t bytes = ops::span_of({nullptr, stand_in_for(tensor), tensor.sizes, tensor.strides});
  return bytes > 0 && tensor.type == ggml_i8 ? bytes - 1 : bytes;
}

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
bool Values::is_persistent(const abi::Tensor& owner) const {
  if (!residence_.is_persistent(owner)) return false;
  if (!result_buffers_.contains(owner.buffer)) return true;
  return std::ranges::none_of(results_, [&, end = owner.data + bytes_of(owner)](const abi::Tensor* result) {
    return result->data < end && owner.data < result->data + bytes_of(*result);
  });
}

Tensor Values::tensor_of(const abi::Tensor& tensor, Kind kind_if_new) {
  const abi::Tensor& owner = owner_of(tensor);
  const auto [entry, is_new] = numbers_.try_emplace(&owner, static_cast<int>(values_.size()));
  if (is_new) values_.push_back({is_persistent(owner) ? Kind::persistent : kind_if_new, owner.data, bytes_of(owner)});
  return {graph::symbolic_address(entry->second, tensor.viewed != nullptr ? tensor.view_offset : 0),
          stand_in_for(tensor), tensor.sizes, tensor.strides};
}

Tensor Values::read(const abi::Tensor& tensor) { return tensor_of(tensor, Kind::input); }

Tensor Values::write(const abi::Tensor& node) {
  if (node.viewed != nullptr) return read(node);
  return tensor_of(node, has_graph_ && !seen_outside_.contains(&node) ? Kind::local : Kind::result);
}

Tensor Values::overwrite(const abi::Tensor& node) {
  Tensor result = write(node);
  const graph::Value old = values_[graph::value_of(result)];
  if (node.viewed != nullptr && old.kind == Kind::local && ops::is_dense(result) && bytes_of(node) == old.bytes) {
    result.data = graph::symbolic_address(numbers_[node.viewed] = static_cast<int>(values_.size()));
    values_.push_back(old);
  }
  return result;
}

Tensor Values::temporary(Type type, const ops::Sizes& sizes) {
  const Tensor tensor = ops::reshaped({graph::symbolic_address(static_cast<int>(values_.size())), type}, sizes);
  values_.push_back({.bytes = static_cast<std::size_t>(tensor.strides[3] * sizes[3])});
  return tensor;
}

bool Values::may_repack(const abi::Tensor& tensor) const {
  return tensor.viewed == nullptr && is_persistent(tensor) && residence_.may_repack(tensor);
}

}  // namespace kiln::ggml
