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

/// These two are small_sample() for a ladder whose key is a Bucket, or a Mix.
[[nodiscard]] Sample small_product_sample(Bench& bench, const ops::Bucket& bucket);
[[nodiscard]] std::optional<Sample> mix_sample(Bench& bench, const jit::Ladder& ladder);

}  // namespace kiln::trial
