#include "ggml/admitted.hpp"

#include <algorithm>
#include <array>

namespace kiln::ggml {

std::string Admitted::kind_of(const Residence& residence, const abi::Tensor& node) {
  constexpr std::size_t usual_bytes = 512;
  std::string kind;
  kind.reserve(usual_bytes);
  const auto add = [&](const auto&... fields) {
    std::array<char, (sizeof fields + ...)> bytes;  // NOLINT(cppcoreguidelines-pro-type-member-init): all are set
    char* next = bytes.data();
    ((next = std::copy_n(reinterpret_cast<const char*>(&fields), sizeof fields, next)), ...);
    kind.append(bytes.data(), bytes.size());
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
  for (std::size_t i = 0; i < std::size(node.sources); ++i) {
    if (node.sources[i] == nullptr) continue;
    kind += static_cast<char>(i);
    add_tensor(*node.sources[i]);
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
