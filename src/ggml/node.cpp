#include "ggml/node.hpp"

#include "ops/rows/copy.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

void check(const Host& host, const abi::Tensor& tensor, bool only_moves) {
  const auto is_known = [&](const abi::Tensor& t) {
    return (type_of(t) && host.agrees_on_type_of(t)) || (only_moves && (t.type == ggml_i8 || t.type == ggml_i16));
  };
  if (!is_known(tensor)) throw Objection{text::cat("on ", host.ggml.type_name(tensor.type))};
  require(is_known(owner_of(tensor)), "on a view of another type");
  const auto [columns, a, b, c] = tensor.sizes;
  require(columns <= ops::largest_count && a * b * c <= ops::largest_count, "on over 2^30 rows or columns");
}

}  // namespace

Node::Node(const Host& host, Translation& translation, const abi::Tensor& tensor)
    : translation_(translation), tensor_(tensor) {
  constexpr std::array<std::string_view, 4> moves{"CONCAT", "CONT", "CPY", "DUP"};
  const bool only_moves = !type_of(tensor) && std::ranges::count(moves, host.operation_of(tensor)) > 0;
  check(host, tensor, only_moves);
  for (const abi::Tensor* source : tensor.sources) {
    if (source == nullptr) continue;
    check(host, *source, only_moves);
    require(!only_moves || source->type == tensor.type, "between these types");
  }
}

Tensor Node::possibly_empty_source(int index) {
  ignore_source(index);
  const abi::Tensor* source = tensor_.sources.at(index);
  return source != nullptr ? translation_.values.read(*source) : Tensor{};
}

Tensor Node::source(int index) {
  const Tensor tensor = possibly_empty_source(index);
  require(!ops::given(tensor) || !ops::is_empty(tensor) || is_empty(tensor_) || tensor_.viewed != nullptr,
          "of nothing");
  return tensor;
}

ops::Sizes Node::sizes_of_source(int index) {
  ignore_source(index);
  return tensor_.sources.at(index)->sizes;
}

Tensor Node::source_as(int index, Type type) {
  const Tensor tensor = source(index);
  if (tensor.type == type || !ops::is_float(tensor)) return tensor;
  const Tensor copy = translation_.values.temporary(type, tensor.sizes);
  emit(ops::Copy{copy, tensor});
  return copy;
}

Tensor Node::dense_source(int index) {
  const Tensor tensor = source(index);
  if (!ops::given(tensor) || ops::is_dense(tensor) || is_empty(tensor_)) return tensor;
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
