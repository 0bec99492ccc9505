#include "ops/matmul/group.hpp"

#include <algorithm>
#include <utility>

#include "ops/matmul/mix.hpp"
#include "ops/matmul/plan.hpp"

namespace kiln::ops {

bool Group::has_room_for(const MatmulKernels& kernels) const {
  return size_ == 0 || (size_ < kernels_.size() && kernels.method.kind() == kernels_[0]->method.kind());
}

void Group::add(const MatmulKernels& kernels, const gpu::Product& product) {
  kernels_.at(size_) = &kernels;
  products_.parts[size_++] = product;
}

bool Group::is_mixed() const { return std::cmp_less(std::ranges::count(kernels_, kernels_[0]), size_); }

std::vector<GroupShape> Group::shapes() const {
  std::vector<GroupShape> all;
  all.reserve(size_);
  for (std::size_t i = 0; i < size_; ++i) all.push_back({kernels(i).method, &kernels(i).format, extent_of(product(i))});
  return all;
}

template <class Property>
std::vector<Group> Group::by(const Property& property) const {
  std::vector<Group> runs;
  for (std::size_t i = 0; i < size_; ++i) {
    if (i == 0 || property(kernels(i)) != property(kernels(i - 1))) runs.emplace_back();
    runs.back().add(kernels(i), product(i));
  }
  return runs;
}

std::vector<Group> Group::by_kernels() const {
  return by([](const MatmulKernels& own) { return &own; });
}

std::vector<Group> Group::by_pieces() const {
  return by([](const MatmulKernels& own) { return own.format.strip.piece; });
}

const jit::Choice* Group::mixed_kernel(Planner& planner, Sharing sharing) const {
  Mix mix{{}, sharing, size_for(kernels().method.shape.tokens)};
  for (const Group& run : by_kernels()) mix.formats.push_back(run.kernels().format.format);
  if ((sharing == Sharing::blocks && waits_for_gate()) || std::ranges::adjacent_find(mix.formats) != mix.formats.end())
    return nullptr;
  return mix.kernel(planner, kernels().method.kind());
}

gpu::Products with_early_routing(const Planner& planner, gpu::Products products) {
  for (gpu::Product& product : products.parts)
    product.routed_early = product.experts != nullptr && planner.predecessor().routing.experts == product.experts;
  return products;
}

Predecessor::Routing routing_after(const Planner& planner, const gpu::Product& product) {
  return {product.experts != nullptr ? product.experts : planner.predecessor().routing.experts};
}

}  // namespace kiln::ops
