#include "ops/matmul/low_rank.hpp"

#include "matmul/low_rank.cuh"
#include "ops/aligned.hpp"
#include "ops/strided.hpp"
#include "platform/text.hpp"

namespace kiln::ops {

using view::LowRankArguments;

std::string LowRank::name() const {
  std::vector<std::string> names;
  names.reserve(parts.size());
  for (const Part& part : parts) names.push_back(text::cat("low_rank", if_given(part.bias, "+bias")));
  return text::join(names, "|");
}

void LowRank::list(Operands& operands) const {
  for (const Part& part : parts) operands.apart(part.y, {&part.weights, &part.x, &part.bias});
}

void LowRank::check() const {
  constexpr std::int64_t most_tokens = std::int64_t{65535} * LowRankArguments::kTokens, most_rows = 1 << 22;
  const Check check("low_rank");
  if (parts.empty() || parts.size() > LowRankArguments::kMostParts) check.fail("it has one to three parts");
  for (const auto& [y, weights, x, scale, bias] : parts) {
    check.tensor("the weights", weights, Types::floats);
    const std::int64_t rank = weights.sizes[0], rows = weights.sizes[1], tokens = rows_of(parts[0].x);
    if (rank % 4 != 0 || rank > most_rank || rows > most_rows || tokens > most_tokens)
      check.fail("it takes a rank of up to 128 in multiples of 4, 2^22 rows and 524,280 tokens");
    if (!is_dense(weights) || rows_of(weights) != rows || !is_aligned(weights.data, 16) || !is_aligned(x.data, 16))
      check.fail("the weights must be one dense matrix, and they and x aligned to 16 bytes");
    const auto has_rows = [](const Tensor& tensor, std::int64_t length, std::int64_t count) {
      return is_dense_f32(tensor) && tensor.sizes[0] == length && rows_of(tensor) == count;
    };
    if (!has_rows(x, rank, tokens) || !has_rows(y, rows, tokens) || (given(bias) && !has_rows(bias, rows, 1)))
      check.fail("x and y must be dense f32 with a row for each token, and a bias one such row");
  }
}

void LowRank::plan(Planner& planner) const {
  LowRankArguments arguments{{}, static_cast<int>(rows_of(parts[0].x))};
  int blocks = 0;
  for (std::size_t i = 0; i < LowRankArguments::kMostParts; ++i) {
    arguments.parts[i].first_block = blocks;
    if (i >= parts.size()) continue;
    const auto& [y, weights, x, scale, bias] = parts[i];
    arguments.parts[i] = {static_cast<float*>(y.data),
                          static_cast<const float*>(x.data),
                          static_cast<gpu::u8*>(weights.data),
                          static_cast<const float*>(bias.data),
                          element_of(weights),
                          scale,
                          static_cast<int>(weights.sizes[1]),
                          static_cast<int>(weights.sizes[0]),
                          blocks};
    blocks += gpu::ceil_div(arguments.parts[i].rows, view::kRowThreads);
  }
  if (blocks == 0 || arguments.tokens == 0) return;
  const Dim3 grid(blocks, gpu::ceil_div(arguments.tokens, LowRankArguments::kTokens));
  planner.launch(view::kLowRank, {.grid = grid, .block = view::kRowThreads}, arguments);
}

}  // namespace kiln::ops
