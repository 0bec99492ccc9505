#include "ggml/node.hpp"

#include "ops/rows/copy.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

void check(const Host& host, const abi::Tensor& tensor) {
  if (!type_of(tensor)) throw Objection{text::cat("on ", host.ggml.type_name(tensor.type))};
  require(type_of(owner_of(tensor)).has_value(), "on a view of another type");
  const auto [columns, a, b, c] = tensor.sizes;
  require(columns <= ops::largest_count && a * b * c <= ops::largest_count, "on over 2^30 rows or columns");
}

}  // namespace

Node::Node(const Host& host, Translation& translation, const abi::Tensor& tensor)
    : translation_(translation), tensor_(tensor) {
  check(host, tensor);
  for (const abi::Tensor* source : tensor.sources) {
    if (source == nullptr) continue;
    require(is_empty(tensor) || !is_empty(*source) || tensor.viewed != nullptr, "of nothing");
    check(host, *source);
  }
}

Tensor Node::source(int index) {
  ignore_source(index);
  const abi::Tensor* source = tensor_.sources.at(index);
  return source != nullptr ? translation_.values.read(*source) : Tensor{};
}

Tensor Node::dense_source(int index) {
  const Tensor tensor = source(index);
  if (ops::is_dense(tensor) || is_empty(tensor_)) return tensor;
  Tensor& copy = translation_.dense_copies[tensor_.sources.at(index)];
  if (!ops::given(copy)) {
    copy = translation_.values.temporary(tensor.type, tensor.sizes);
    emit(ops::Copy{copy, tensor});
  }
  return copy;
}

bool Node::may_repack_source(int index) const { return translation_.values.may_repack(*tensor_.sources.at(index)); }

int Node::integer(int index) {
  ignore_parameters({index});
  return tensor_.parameters.at(index);
}

void Node::ignore_parameters(std::initializer_list<int> indices) {
  for (const int index : indices) seen_parameters_ |= 1U << index;
}

void Node::emit(ops::Operation step) {
  if (is_empty(tensor_)) return;
  if (const std::string rule = step.objection(); !rule.empty())
    throw Objection{"on these operands", text::cat("kiln has no kernel for them (", rule, ")")};
  translation_.steps.push_back(std::move(step));
}

void Node::finish() const {
  for (unsigned i = 0; i < tensor_.sources.size(); ++i)
    require(tensor_.sources[i] == nullptr || (seen_sources_ >> i & 1U) != 0, "with an operand that kiln does not know");
  for (unsigned i = 0; i < tensor_.parameters.size(); ++i)
    require(tensor_.parameters[i] == 0 || (seen_parameters_ >> i & 1U) != 0,
            "with a parameter that kiln does not know");
}

}  // namespace kiln::ggml
