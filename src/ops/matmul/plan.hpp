// The planner of all products: which bucket one falls in, and the ladder of each bucket. Pure functions.
#pragma once

#include <array>
#include <vector>

#include "ops/matmul/geometry.hpp"

namespace kiln::ops {

/// The least that holds so many tokens, and how a ladder's subject names it.
[[nodiscard]] Bucket::Size size_for(std::int64_t tokens);
[[nodiscard]] std::string_view tokens_text(Bucket::Size size);

/// From 0, for the size that a model's first run is likeliest to wait for.
[[nodiscard]] std::size_t urgency_rank(Bucket::Size size);

/// What matmul() accepts.
inline constexpr std::int64_t most_product_slots = 1 << 24;
inline constexpr int most_experts_used = 256;

/// The sizes that products of views have ladders for.
inline constexpr std::array strided_sizes{Bucket::Size::one, Bucket::Size::few, Bucket::Size::tile32,
                                          Bucket::Size::tile128};

Bucket bucket_of(const MatmulProblem& problem, const Profile& profile, Rounding rounding = Rounding::any,
                 bool has_heads = false);
Bucket bucket_of(Format format, const StridedShape& shape, const Profile& profile, Rounding rounding = Rounding::any);

/// The fastest first, whether or not this GPU can run them.
std::vector<Method> methods_for(const Bucket& bucket, const Profile& profile);

/// Rung i is methods_for()'s method i. With an epilogue, each method comes once with it, and then again without.
jit::Ladder ladder_for(const Bucket& bucket, const Profile& profile, const WeightsShape& shape);

/// How a record names the products of a bucket at every token count.
jit::Problem problem_of(const Bucket& bucket, const WeightsShape& shape);

/// Every ladder that loading these weights and multiplying by them can ask for. No rows and columns: any shape. Of
/// `kind`, the format, the size and `experts` are not read.
std::vector<jit::Ladder> matmul_ladders(const Profile& profile, const WeightsShape& shape, const Bucket& kind = {});
std::vector<jit::Ladder> strided_ladders(const Profile& profile, Format format);

}  // namespace kiln::ops
