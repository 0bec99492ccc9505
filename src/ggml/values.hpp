#pragma once

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ggml_abi/abi.hpp"
#include "graph/program.hpp"

namespace kiln::ggml {

/// Nothing for a type that kiln lacks.
[[nodiscard]] std::optional<Type> type_of(const abi::Tensor& tensor);

/// Two of ggml's types that kiln only copies. bf16 stands in for them.
inline constexpr int ggml_i8 = 24, ggml_i16 = 25;

/// From the first byte of a tensor to its last. Its type is one of kiln's, or of those two.
[[nodiscard]] std::size_t bytes_of(const abi::Tensor& tensor);

[[nodiscard]] inline bool is_empty(const abi::Tensor& tensor) { return std::ranges::count(tensor.sizes, 0) > 0; }

[[nodiscard]] inline const abi::Tensor& owner_of(const abi::Tensor& tensor) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter)
  return tensor.viewed != nullptr ? *tensor.viewed : tensor;
}

/// What translation must know of the memory that a tensor lies in.
class Residence {
 public:
  virtual ~Residence() = default;

  /// Whether it is a leaf on this GPU, outside the memory that ggml reuses.
  [[nodiscard]] virtual bool is_persistent(const abi::Tensor& owner) const = 0;

  /// Whether a persistent tensor may be repacked where it lies.
  [[nodiscard]] virtual bool may_repack(const abi::Tensor& owner) const = 0;
};

/// Gives a graph's tensors their values, as translation meets them.
class Values {
 public:
  /// Without a graph, nothing is local.
  Values(const Residence& residence, const abi::Graph* graph);

  /// The host may read it after the graph. Call this before it is written.
  void keep(const abi::Tensor& tensor) { seen_outside_.insert(&owner_of(tensor)); }

  /// The tensors' types must be kiln's.
  [[nodiscard]] Tensor read(const abi::Tensor& tensor);
  [[nodiscard]] Tensor write(const abi::Tensor& node);

  /// For a node that writes over all of its elements. If they are all of a local, it starts a new one in its place.
  [[nodiscard]] Tensor overwrite(const abi::Tensor& node);

  /// A new dense local.
  [[nodiscard]] Tensor temporary(Type type, const ops::Sizes& sizes);

  [[nodiscard]] bool may_repack(const abi::Tensor& tensor) const;
  [[nodiscard]] std::vector<graph::Value> take() { return std::move(values_); }

 private:
  Tensor tensor_of(const abi::Tensor& tensor, graph::Value::Kind kind_if_new);
  [[nodiscard]] bool is_persistent(const abi::Tensor& owner) const;

  const Residence& residence_;
  bool has_graph_;
  std::vector<const abi::Tensor*> results_;  ///< the nodes that own memory
  std::unordered_set<const abi::Buffer*> result_buffers_;
  std::unordered_set<const abi::Tensor*> seen_outside_;
  std::unordered_map<const abi::Tensor*, int> numbers_;
  std::vector<graph::Value> values_;
};

}  // namespace kiln::ggml
