#include "ops/linear/indexer.hpp"

#include <bit>

#include "linear/indexer.cuh"
#include "ops/aligned.hpp"
#include "ops/general.hpp"
#include "ops/strided.hpp"
#include "platform/text.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using std::int64_t;
using view::IndexerArguments;

constexpr int64_t most_blocks = 65535;  // along a grid's second and third side

struct IndexerKey {
  Format keys;

  [[nodiscard]] jit::Ladder ladder(const Profile& profile) const { return indexer_ladder(profile, keys); }
  auto operator<=>(const IndexerKey&) const = default;
};

bool has_aligned_rows(const Tensor& tensor) {
  constexpr int unit = 16;
  const auto aligned = [&](int d) { return tensor.sizes.at(d) == 1 || tensor.strides.at(d) % unit == 0; };
  return has_dense_rows(tensor) &&
         (block_length(tensor.type) > 1 || (is_aligned(tensor.data, unit) && aligned(1) && aligned(2) && aligned(3)));
}

}  // namespace

std::vector<jit::Problem> Indexer::problems() const { return {indexer_problem(std::get<Format>(k.type))}; }

void Indexer::check() const {
  const Check check("indexer");
  const auto [size, heads, tokens, sequences] = q.sizes;
  const int64_t keys = y.sizes[0];
  check.tensor("q", q, Types::f32);
  check.tensor("k", k, Types::formats);
  check.shape("k", k, {size, 1, keys, sequences});
  check.f32("y", y, {keys, tokens, 1, sequences});
  check.f32("the weights", weights, {heads, tokens, 1, sequences});
  check.tensor("the mask", mask, Types::floats);
  if (!is(mask, Format::f16) || mask.sizes[0] < keys || mask.sizes[1] < tokens || mask.sizes[3] < 1)
    check.fail("the mask must be f16, with a row for each token");
  if (size % 8 != 0 || size > IndexerArguments::kSize || heads > IndexerArguments::kColumns || sequences > most_blocks)
    check.fail("it takes up to 64 heads, of a multiple of 8 up to 128, in up to 65535 sequences");
  if (!has_aligned_rows(q) || !has_aligned_rows(k)) check.fail("rows of q and k must be dense and aligned to 16 bytes");
}

void Indexer::plan(Planner& planner) const {
  if (is_empty(y)) return;
  constexpr int64_t blocks_of_a_multiprocessor = 8;  // so that the last ones leave little idle
  const int head_bits = std::max(static_cast<int>(std::bit_width<unsigned>(std::max<int64_t>(q.sizes[1], 1) - 1)),
                                 IndexerArguments::kLeastHeadBits);
  const int64_t tokens = q.sizes[2], key_tiles = ceil_div<int64_t>(y.sizes[0], IndexerArguments::kKeys);
  const int64_t shares =
      ceil_div(blocks_of_a_multiprocessor * std::max(planner.profile().multiprocessors, 1), key_tiles * q.sizes[3]);
  const auto block_tokens = gpu::round_up<int64_t>(ceil_div(tokens, shares), IndexerArguments::kColumns >> head_bits);
  const IndexerArguments arguments{
      strided(y), strided(q), strided(k), strided(weights), strided(mask), static_cast<int>(block_tokens), head_bits};
  const jit::Choice& choice = planner.choose(IndexerKey{std::get<Format>(k.type)});

  constexpr int64_t direct_warps_of_a_multiprocessor = 16;
  const int64_t direct_tiles = ceil_div<int64_t>(y.sizes[0], IndexerArguments::kDirectKeys);
  const int64_t warps = std::min(
      direct_warps_of_a_multiprocessor * planner.profile().multiprocessors / direct_tiles / tokens / q.sizes[3],
      ceil_div<int64_t>(q.sizes[1], IndexerArguments::kDirectHeads));
  if (choice.plan.name == "mma" && warps > 0) {
    return planner.launch(
        choice, 1, {.grid = Dim3(direct_tiles, tokens, q.sizes[3]), .block = Dim3(warps * gpu::kWarpSize)}, arguments);
  }
  planner.launch(
      choice, 0,
      {.grid = Dim3(key_tiles, ceil_div(tokens, block_tokens), q.sizes[3]), .block = IndexerArguments::kThreads},
      arguments);
}

jit::Problem indexer_problem(Format keys) { return {"indexer", {{"format", static_cast<int>(keys)}}}; }

jit::Ladder indexer_ladder(const Profile& profile, Format keys) {
  Candidate fast = format_kernel("linear/indexer.cuh", "mma_indexer", keys);
  Candidate direct = format_kernel("linear/indexer.cuh", "direct_indexer", keys);
  direct.needs = fast.needs = mma_needs(profile);
  fast.shared_bytes = sizeof(view::IndexerShared);
  return {.subject = text::cat("an indexer on ", name(keys)),
          .rungs = {{.name = "mma", .kernels = {fast, direct}},
                    {.name = "portable", .kernels = {format_kernel("linear/indexer.cuh", "portable_indexer", keys)}}},
          .problem = indexer_problem(keys),
          .key = Indexer{.k = {.type = keys}}};
}

}  // namespace kiln::ops
