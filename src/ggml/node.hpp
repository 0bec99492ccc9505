#pragma once

#include <bit>
#include <initializer_list>
#include <map>
#include <string>

#include "ggml/values.hpp"
#include "ggml_abi/host.hpp"

namespace kiln::ggml {

/// Thrown for a node that kiln does not compute.
struct Declined {
  std::string reason;
};

inline void require(bool condition, const char* otherwise) {
  if (!condition) throw Declined{otherwise};
}

/// What translation has made so far.
struct Translation {
  Values values;
  std::vector<Step> steps{};
  std::map<const abi::Tensor*, Operand> dense_copies{};
};

/// A node on its way to steps. Its sources must be taken before its result, which may be written over one of them.
class Node {
 public:
  /// Declines a node that has a type, a size, a source or a parameter that kiln does not know. Parameters are bits.
  Node(const Host& host, Translation& translation, const abi::Tensor& tensor, int sources, unsigned parameters);

  [[nodiscard]] bool has_source(int index) const { return tensor_.sources.at(index) != nullptr; }

  /// Left out if the node has none there.
  [[nodiscard]] Operand source(int index) const;
  [[nodiscard]] Operand float_source(int index) const;

  /// The source if it is dense, or else a copy, which later nodes share.
  [[nodiscard]] Operand dense_source(int index) const;
  [[nodiscard]] bool may_repack_source(int index) const;
  [[nodiscard]] bool source_is_view(int index) const { return tensor_.sources.at(index)->viewed != nullptr; }

  [[nodiscard]] Operand result() const { return translation_.values.overwrite(tensor_); }
  [[nodiscard]] Operand float_result() const;
  [[nodiscard]] Operand partly_written_result() const { return translation_.values.write(tensor_); }

  [[nodiscard]] int integer(int index) const { return tensor_.parameters.at(index); }
  [[nodiscard]] float real(int index) const { return std::bit_cast<float>(integer(index)); }

  /// Drops the step if the node has no elements.
  void emit(Step step) const;

 private:
  Translation& translation_;
  const abi::Tensor& tensor_;
};

// In translate_products.cpp.
void translate_product(const Node& node);
void translate_experts_product(const Node& node);
void translate_attention(const Node& node);

}  // namespace kiln::ggml
