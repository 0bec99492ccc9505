// The kernels that are generated for a group whose matrices have two or three formats.
#pragma once

#include <vector>

#include "ops/matmul/vector_geometry.hpp"

namespace kiln::ops {

struct Mix {
  static constexpr std::string_view general_rung = "general";

  std::vector<Format> formats;
  Sharing sharing;  ///< by warps, the first is a gate and the second its matrix
  Bucket::Size size;

  /// A rung for the methods of one kind, which has the name of their own rungs. Beneath it, each format has a launch.
  [[nodiscard]] jit::Ladder ladder(Method::Kind kind, const Profile& profile) const;

  /// The same with a rung for each kind that can mix these formats, fastest first.
  [[nodiscard]] jit::Ladder ladder(const Profile& profile) const;

  [[nodiscard]] jit::Problem problem() const;  ///< the same at every size

  auto operator<=>(const Mix&) const = default;
};

/// Those of a mix's problem, from the fewest tokens to the most.
[[nodiscard]] std::vector<jit::Ladder> mix_ladders(const jit::Problem& problem, const Profile& profile);

}  // namespace kiln::ops
