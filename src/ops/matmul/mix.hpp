// The kernels that are generated for products which share a launch in a way that no general kernel serves.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ops/matmul/family.hpp"
#include "ops/matmul/two_formats.hpp"

namespace kiln::ops {

struct Mix {
  static constexpr std::string_view general_rung = "general";

  std::vector<Format> formats;
  Sharing sharing;  ///< if gated, the first format is the gate's and the second the matrix's. If summed, there is one
  Bucket::Size size;

  /// A rung for the methods of one kind, which has the name of their own rungs. Beneath it, each part has a launch.
  [[nodiscard]] jit::Ladder ladder(Method::Kind kind, const Profile& profile) const;

  /// The same with a rung for each kind that can mix these formats, fastest first.
  [[nodiscard]] jit::Ladder ladder(const Profile& profile) const;

  /// The kernel of that kind, if it can be had.
  [[nodiscard]] const jit::Choice* kernel(Planner& planner, Method::Kind kind) const;

  /// The same for a gate at more than one token, whose kernels take both matrices as one product.
  [[nodiscard]] const MatmulKernels* gated_kernels(Planner& planner, Method::Kind kind) const;

  [[nodiscard]] jit::Problem problem() const;  ///< the same at every size

  auto operator<=>(const Mix&) const = default;
};

/// Those of a mix's problem, from the fewest tokens to the most.
[[nodiscard]] std::vector<jit::Ladder> mix_ladders(const jit::Problem& problem, const Profile& profile);

}  // namespace kiln::ops
