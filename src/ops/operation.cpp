#include "ops/operation.hpp"

namespace kiln::ops {

WeightsShape weights_shape(const Tensor& tensor) {
  return {std::get<Format>(tensor.type), tensor.sizes[1], tensor.sizes[0], tensor.sizes[2]};
}

bool may_alias(const Use& a, const Use& b) {
  if (!a.writes() && !b.writes()) return true;
  return a.writes() != b.writes() && (a.alias_groups & b.alias_groups) % Operands::first_sharing_group != 0 &&
         same_layout(*a.tensor, *b.tensor);
}

bool may_share_value(const Use& a, const Use& b) {
  return (a.alias_groups & b.alias_groups) >= Operands::first_sharing_group;
}

void Operands::reads(List tensors, unsigned groups) {
  for (const Tensor* tensor : tensors) {
    if (given(*tensor)) uses.push_back({tensor, Use::Role::read, groups});
  }
}

void Operands::writes(const Tensor& result, unsigned groups) {
  if (given(result)) uses.push_back({&result, Use::Role::write, groups});
}

void Operands::takes(const Matrix& matrix, Use::Role role) {
  if (given(matrix.tensor)) uses.push_back({&matrix.tensor, role, no_group, &matrix});
}

void Operands::in_place(const Tensor& result, List inputs, unsigned groups) {
  writes(result, groups);
  reads(inputs, groups);
}

// Released records have this name for it.
jit::Problem general_problem() { return {"layers", {}}; }

std::vector<Use> Operation::uses() const {
  Operands operands;
  operands.uses.reserve(8);
  self_->list(operands);
  return std::move(operands.uses);
}

std::string Operation::objection() const {
  try {
    check();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

// The uses point into this operation, which is not const.
void Operation::move_tensors(const std::function<void*(const Tensor&)>& address) {
  for (const Use& use : uses()) const_cast<Tensor*>(use.tensor)->data = address(*use.tensor);
}

void Operation::set_repacked(const std::function<std::shared_ptr<const Weights>(const Tensor&)>& repacked) {
  for (const Use& use : uses()) {
    if (use.matrix != nullptr) const_cast<Matrix*>(use.matrix)->repacked = repacked(*use.tensor);
  }
}

}  // namespace kiln::ops
