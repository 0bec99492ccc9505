#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ggml/program.hpp"

namespace kiln::ggml {

/// What translation must know of the memory that a tensor lies in.
class Residence {
 public:
  virtual ~Residence() = default;

  /// Whether it is a leaf on this GPU, outside the memory that ggml reuses.
  [[nodiscard]] virtual bool is_lasting(const abi::Tensor& owner) const = 0;

  /// Whether a lasting tensor may be repacked where it lies.
  [[nodiscard]] virtual bool may_repack(const abi::Tensor& owner) const = 0;
};

/// Gives a graph's tensors their values, as translation meets them.
class Values {
 public:
  /// Without a graph, nothing is local.
  Values(const Residence& residence, const abi::Graph* graph);

  /// The tensors' types must be kiln's.
  [[nodiscard]] Operand read(const abi::Tensor& tensor);
  [[nodiscard]] Operand write(const abi::Tensor& node);

  /// For a node that writes over all of its elements. If they are all of a local, it starts a new one in its place.
  [[nodiscard]] Operand overwrite(const abi::Tensor& node);

  /// A new dense local.
  [[nodiscard]] Operand temporary(Type type, const Sizes& sizes);

  [[nodiscard]] bool may_repack(const abi::Tensor& tensor) const;
  [[nodiscard]] std::vector<Value> take() { return std::move(values_); }

 private:
  Operand operand_of(const abi::Tensor& tensor, Value::Kind kind_if_new);
  [[nodiscard]] bool is_lasting(const abi::Tensor& owner) const;

  const Residence& residence_;
  bool has_graph_;
  std::vector<const abi::Tensor*> results_;  ///< the nodes that own memory
  std::unordered_set<const abi::Buffer*> result_buffers_;
  std::unordered_set<const abi::Tensor*> seen_outside_;
  std::unordered_map<const abi::Tensor*, int> numbers_;
  std::vector<Value> values_;
};

}  // namespace kiln::ggml
