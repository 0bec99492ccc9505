// The samples of products.
#pragma once

#include "ops/matmul/method.hpp"
#include "trial/samples.hpp"

namespace kiln::trial {

struct ProductSize {
  WeightsShape weights;
  std::int64_t tokens;
  int experts_used = 0;
  int copies = 1;
};

[[nodiscard]] Sample product_sample(Bench& bench, const ops::Bucket& bucket, const ProductSize& size);

/// A format's own ladder, and its rung that goes with one of a mix: that of the same name, or else the portable one.
struct MixPart {
  jit::Ladder ladder;
  std::size_t rung;
};

[[nodiscard]] std::vector<MixPart> parts_of(const jit::Ladder& mixed, const jit::Rung& rung, const Profile& profile);

/// These two are small_sample() for a ladder whose key is a Bucket, or a Mix. A mix's rung may be run only if its parts
/// can be loaded.
[[nodiscard]] Sample small_product_sample(Bench& bench, const ops::Bucket& bucket);
[[nodiscard]] std::optional<Sample> mix_sample(Bench& bench, const jit::Ladder& ladder);

}  // namespace kiln::trial
