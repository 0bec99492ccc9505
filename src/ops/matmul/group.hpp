// Products of one x on their way into as few launches as can be.
#pragma once

#include <vector>

#include "ops/matmul/family.hpp"

namespace kiln::ops {

/// Each is small enough for one launch, and their kernels have the same family, arithmetic and feed.
class Group {
 public:
  Group() = default;
  Group(const MatmulKernels& kernels, const gpu::Product& product) { add(kernels, product); }

  [[nodiscard]] bool has_room_for(const MatmulKernels& kernels) const;
  void add(const MatmulKernels& kernels, const gpu::Product& product);

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const MatmulKernels& kernels(std::size_t part = 0) const { return *kernels_.at(part); }
  [[nodiscard]] const gpu::Products& products() const { return products_; }
  [[nodiscard]] const gpu::Product& product(std::size_t part = 0) const { return products_.parts[part]; }
  [[nodiscard]] std::vector<GroupShape> shapes() const;

  /// Cut into neighbours that one general kernel serves, or that read x in the same form.
  [[nodiscard]] std::vector<Group> by_kernels() const;
  [[nodiscard]] std::vector<Group> by_pieces() const;
  [[nodiscard]] bool is_mixed() const;
  /// Whether its last part reads the results of its first, which is then a gate.
  [[nodiscard]] bool waits_for_gate() const { return product(size_ - 1).residual_is_gate; }

  /// The kernel that is generated for just this mix of formats, if it can be had.
  [[nodiscard]] const jit::Choice* mixed_kernel(Planner& planner, Sharing sharing = Sharing::blocks) const;

 private:
  template <class Property>
  [[nodiscard]] std::vector<Group> by(const Property& property) const;

  std::array<const MatmulKernels*, gpu::Products::kMost> kernels_{};
  gpu::Products products_{};
  std::size_t size_ = 0;
};

/// A family that runs a single product as a group of one.
class GroupFamily : public Family {
 public:
  [[nodiscard]] bool takes_groups() const final { return true; }
  void launch(Planner& planner, const MatmulKernels& kernels, const Job& job) const final {
    launch_group(planner, {kernels, std::get<RepackedJob>(job).product});
  }

 protected:
  ~GroupFamily() = default;
};

/// Marks the product if its experts were known before the previous kernel let it start.
[[nodiscard]] gpu::Products with_early_routing(const Planner& planner, gpu::Products products);

/// What a launch of this product that sorts no slots leaves known. One without experts cannot have chosen any anew.
[[nodiscard]] Predecessor::Routing routing_after(const Planner& planner, const gpu::Product& product);

}  // namespace kiln::ops
