#pragma once

#include <array>
#include <compare>
#include <vector>

#include "ops/matmul/method.hpp"

namespace kiln::ops {

/// What matmul() accepts.
inline constexpr std::int64_t most_product_slots = 1 << 24;
inline constexpr int most_experts_used = 256;

/// The kinds of product that have a ladder each. There are few, so warming up covers them all.
struct Bucket {
  /// The tokens that a block takes. The last is as many as the one before, on twice the rows.
  enum class Size { one, few, tile16, tile32, tile64, tile128, large };

  Format format = Format::f32;
  Size size = Size::one;
  bool experts = false;
  bool too_wide_for_f16 = false;
  Rounding rounding = Rounding::any;

  auto operator<=>(const Bucket&) const = default;
};

Bucket bucket_of(const MatmulProblem& problem, const Profile& profile);

/// The fastest first, whether or not this GPU can run them.
std::vector<Method> methods_for(const Bucket& bucket, const Profile& profile);

/// Rung i is methods_for()'s method i.
jit::Ladder ladder_for(const Bucket& bucket, const Profile& profile, const WeightsShape& shape);

}  // namespace kiln::ops
