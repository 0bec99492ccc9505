#pragma once

#include <bit>
#include <map>
#include <string>

#include "ggml/values.hpp"
#include "ggml_abi/host.hpp"

namespace kiln::ggml {

/// Why kiln does not compute a node.
struct Objection {
  std::string subject;  ///< such as "ROPE in several sections"
  std::string reason = "kiln has no kernel for it";
};

/// Throws the end of an objection's subject.
inline void require(bool condition, const char* otherwise) {
  if (!condition) throw Objection{otherwise};
}

/// What translation has made so far.
struct Translation {
  Values values;
  std::vector<ops::Operation> steps{};
  std::map<const abi::Tensor*, Tensor> dense_copies{};
};

/// A node on its way to steps. It notes which sources and parameters its rule has looked at, so that one which a newer
/// ggml has added is never ignored. Sources must be taken before the result, which may be written over one of them.
class Node {
 public:
  /// Throws an Objection to a type or a size that kiln does not take.
  Node(const Host& host, Translation& translation, const abi::Tensor& tensor);

  /// Left out if the node has none there.
  [[nodiscard]] Tensor source(int index);
  [[nodiscard]] Tensor possibly_empty_source(int index);
  [[nodiscard]] ops::Sizes sizes_of_source(int index);  ///< of one that is not read

  /// A source of another float type is converted first.
  [[nodiscard]] Tensor source_as(int index, Type type);
  [[nodiscard]] bool is_of_bytes() const { return tensor_.type == ggml_i8; }

  /// The source if it is dense, or else a copy, which later nodes share.
  [[nodiscard]] Tensor dense_source(int index);
  [[nodiscard]] bool may_repack_source(int index) const;
  [[nodiscard]] bool source_is_view(int index) const { return tensor_.sources.at(index)->viewed != nullptr; }

  [[nodiscard]] Tensor result() { return translation_.values.overwrite(tensor_); }
  [[nodiscard]] Tensor partly_written_result() { return translation_.values.write(tensor_); }

  [[nodiscard]] Tensor temporary(Type type, const ops::Sizes& sizes) {
    return translation_.values.temporary(type, sizes);
  }

  [[nodiscard]] int integer(int index);
  [[nodiscard]] float real(int index) { return std::bit_cast<float>(integer(index)); }

  /// For those that are known, and make no difference to the result.
  void ignore_source(int index) { seen_sources_ |= 1U << index; }
  void ignore_parameters(std::initializer_list<int> indices);

  /// Throws an Objection if the operation cannot be done. A node that has no elements gets no step.
  void emit(ops::Operation step);

  /// Throws an Objection if the node has a source or a parameter that its rule has not looked at.
  void finish() const;

 private:
  Translation& translation_;
  const abi::Tensor& tensor_;
  unsigned seen_sources_ = 0, seen_parameters_ = 0;
};

}  // namespace kiln::ggml
