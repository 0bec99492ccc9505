#include "ggml/node.hpp"

#include <algorithm>

#include "ops/tensor.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

void check(const Host& host, const abi::Tensor& tensor) {
  if (!type_of(tensor)) throw Declined{text::cat("on ", host.ggml.type_name(tensor.type))};
  require(type_of(owner_of(tensor)).has_value(), "on a view of another type");
  const auto [columns, a, b, c] = tensor.sizes;
  require(columns <= ops::kLargestCount && a * b * c <= ops::kLargestCount, "on over 2^30 rows or columns");
}

Operand floats(const Operand& operand) {
  require(!operand || operand.is_float(), "on other than floats");
  return operand;
}

}  // namespace

Node::Node(const Host& host, Translation& translation, const abi::Tensor& tensor, int sources, unsigned parameters)
    : translation_(translation), tensor_(tensor) {
  check(host, tensor);
  for (int i = 0; i < std::ssize(tensor.sources); ++i) {
    if (!has_source(i)) continue;
    require(i < sources, "with an operand that kiln does not know");
    require(is_empty(tensor) || !is_empty(*tensor.sources[i]) || tensor.viewed != nullptr, "of nothing");
    check(host, *tensor.sources[i]);
  }
  for (unsigned i = 0; i < tensor.parameters.size(); ++i) {
    require(tensor.parameters[i] == 0 || (parameters >> i & 1U) != 0, "with a parameter that kiln does not know");
  }
}

Operand Node::source(int index) const {
  return has_source(index) ? translation_.values.read(*tensor_.sources.at(index)) : Operand{};
}

Operand Node::float_source(int index) const { return floats(source(index)); }

Operand Node::float_result() const { return floats(result()); }

Operand Node::dense_source(int index) const {
  const Operand operand = source(index);
  if (operand.is_dense() || is_empty(tensor_)) return operand;
  Operand& copy = translation_.dense_copies[tensor_.sources.at(index)];
  if (!copy) {
    copy = translation_.values.temporary(operand.type, operand.sizes);
    emit(step::Copy{copy, operand});
  }
  return copy;
}

bool Node::may_repack_source(int index) const { return translation_.values.may_repack(*tensor_.sources.at(index)); }

void Node::emit(Step step) const {
  if (!is_empty(tensor_)) translation_.steps.push_back(std::move(step));
}

}  // namespace kiln::ggml
