#include "ggml/admitted.hpp"

#include <algorithm>

namespace kiln::ggml {

std::string Admitted::kind_of(const Residence& residence, const abi::Tensor& node) {
  constexpr std::size_t usual_bytes = 512;
  std::string kind;
  kind.reserve(usual_bytes);
  const auto add = [&](const auto&... fields) {
    (kind.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  };
  const auto add_tensor = [&](const abi::Tensor& tensor) {
    const abi::Tensor& owner = owner_of(tensor);
    const auto shares_memory = [&](const abi::Tensor* other) {
      return other != nullptr && &owner_of(*other) == &owner;
    };
    const auto first_sharer = std::ranges::find_if(node.sources, shares_memory) - node.sources.begin();
    add(tensor.type, tensor.sizes, tensor.strides, first_sharer, residence.is_persistent(owner), &owner != &tensor);
    if (&owner != &tensor) add(tensor.view_offset, owner.type, owner.sizes, owner.strides);
  };
  add(node.operation, node.parameters);
  add_tensor(node);
  for (const abi::Tensor* source : node.sources) {
    add(source != nullptr);
    if (source != nullptr) add_tensor(*source);
  }
  return kind;
}

bool Admitted::contains(const std::string& kind) const {
  const std::scoped_lock lock(mutex_);
  return kinds_.contains(kind);
}

void Admitted::add(std::string kind) {
  constexpr std::size_t most_kinds = 8192;  // a server's sizes never stop changing
  const std::scoped_lock lock(mutex_);
  if (kinds_.size() == most_kinds) kinds_.clear();
  kinds_.insert(std::move(kind));
}

}  // namespace kiln::ggml
