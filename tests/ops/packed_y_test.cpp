// Steps that leave their result packed for the product after them.
#include <cmath>
#include <numeric>

#include "matmul/layouts.cuh"
#include "measure/random.hpp"
#include "ops/attention/attention.hpp"
#include "ops/matmul/product.hpp"
#include "ops/planner.hpp"
#include "ops/tensors.hpp"
#include "target/features.hpp"

namespace kiln::test {
namespace {

using enum Format;
using std::int64_t;

TEST(PackedY, HasEachPairOfColumnsWhereThePassPutsIt) {
  constexpr int positions = 16, k_tiles = 3;
  for (const int log_piece : {4, 5, 6}) {
    const int piece = 1 << log_piece, steps = piece / 4;
    const gpu::PackedY y{nullptr, nullptr, positions, log_piece};
    each_index({8, steps, k_tiles, positions}, [&](const Index& i) {
      const int64_t quarter = i[0] % 4, pair = i[0] / 4, step = i[2] * steps + i[1];
      const int64_t vec4 = gpu::WarpgroupLayout::vec4_at(static_cast<int>(i[1]), piece);
      const int64_t unit = (step % 4 * 2 + pair) ^ i[3] % 8;
      EXPECT_EQ(y.offset_of(i[3], (4 * i[2] + quarter) * piece + 4 * vec4 + 2 * pair),
                (step / 4 * positions + i[3]) * 128 + 16 * unit + 4 * quarter);
    });
  }
}

class PackedYOnGpu : public OnGpu, public testing::WithParamInterface<int> {
 protected:
  void SetUp() override {
    OnGpu::SetUp();
    if (!IsSkipped() && !target::why_absent(Feature::wgmma, device().profile()).empty()) GTEST_SKIP() << "no wgmma";
  }

  /// Its tensor only gives the shape.
  ops::Matrix matrix(const WeightsShape& shape, const std::vector<std::byte>& bytes) const {
    return {imagined(shape.format, {shape.columns, shape.rows, shape.matrices}),
            std::make_shared<Weights>(device(), shape, bytes)};
  }
  ops::Matrix matrix(const WeightsShape& shape) { return matrix(shape, measure::random_weights(shape, ++matrices_)); }

  ops::Product feed_forward(const Mirror& hidden, const Mirror& x, Format format, int64_t matrices = 1) {
    const WeightsShape shape{format, hidden.sizes()[0], x.sizes()[0], matrices};
    return {.parts = {{hidden, matrix(shape)}}, .x = x, .gate = matrix(shape)};
  }

  /// The second step reads the first one's result. With the first result packed, each of the second's rows must be
  /// as near to what it is otherwise as two roundings to f16 are to each other, and one launch must be spared.
  void expect_the_same(const ops::Operation& first, ops::Product second, Mirror& y) const {
    const auto run = [&](bool owns_x) {
      second.owns_x = owns_x;
      const std::array<ops::Operation, 2> steps{first, second};
      ops::DryRun dry_run;
      ops::Planner dry(*jit::Engine::of(device()), dry_run), real(*jit::Engine::of(device()), stream());
      y.fill([](const Index& /*i*/) { return 7; });
      for (ops::Planner* planner : {&dry, &real}) {
        planner->take_as_sole_user();
        for (std::size_t i = 0; i < steps.size(); ++i) steps.at(i).check(), planner->plan_step(steps, i);
      }
      y.fetch();
      return std::pair(y.values(), dry_run.launches.size());
    };
    const auto [expected, launches] = run(false);
    const auto [found, fewer] = run(true);
    EXPECT_EQ(fewer, launches - 1);
    for (std::size_t row = 0; row < found.size(); row += y.sizes()[0]) {
      double errors = 0, squares = 0;
      for (std::size_t i = row; i < row + y.sizes()[0]; ++i)
        errors += std::pow(found[i] - expected[i], 2), squares += std::pow(expected[i], 2);
      if (std::isnan(squares)) {
        ASSERT_TRUE(std::isnan(found[row])) << "row " << row / y.sizes()[0];
      } else {
        ASSERT_LE(std::sqrt(errors), 1e-3 * std::sqrt(squares)) << "row " << row / y.sizes()[0];
      }
    }
  }

 private:
  std::uint64_t matrices_ = 0;
};

TEST_P(PackedYOnGpu, OfAGateAtAnySizeOfX) {
  const int64_t tokens = GetParam();
  for (const auto& [up, down, width, rows] :
       {std::tuple{q4_k, q6_k, 4096, 14336}, {iq3_s, q8_0, 1024, 768}, {f16, f32, 200, 192}}) {
    const Mirror numbers = random(f32, {width, tokens, 1, 1}), hidden = blank(f32, {rows, tokens, 1, 1});
    const Mirror x = blank(f32, numbers.sizes()).fill([&](const Index& i) {
      constexpr std::array sizes{1.0, 1e-9, 0.0, 1e9, 30.0};
      return i[1] == 8 && i[0] == 5 ? NAN : numbers(i) * sizes.at(i[1] % sizes.size());
    });
    Mirror y = blank(f32, {520, tokens, 1, 1});
    SCOPED_TRACE(name(up));
    expect_the_same(feed_forward(hidden, x, up), {.parts = {{y, matrix({down, 520, rows})}}, .x = hidden}, y);
  }
}

/// The norm makes a few columns 300 times as large as the others, and the weights pass over just those. So the results
/// lie far below their bound.
TEST_P(PackedYOnGpu, OfAGateAfterANormWithOutliers) {
  constexpr int64_t width = 2048, rows = 512;
  const int64_t tokens = GetParam();
  const auto is_outlier = [](const Index& i) { return i[0] % 500 == 7; };
  const auto weights = [&] {
    const Mirror numbers = random(f16, {width, rows, 1, 1}, Layout::dense, 0.02);
    Mirror kept = blank(f16, numbers.sizes()).fill([&](const Index& i) { return is_outlier(i) ? 0 : numbers(i); });
    return matrix({f16, rows, width}, kept.fetch());
  };
  const Mirror x = random(f32, {width, tokens, 1, 1}, Layout::dense, 1e4), room = blank(f32, x.sizes());
  const Mirror norm = blank(f32, {width, 1, 1, 1}).fill([&](const Index& i) { return is_outlier(i) ? 300 : 1; });
  const Mirror hidden = blank(f32, {rows, tokens, 1, 1}), residual = random(f32, x.sizes(), Layout::dense, 0.01);
  Mirror y = blank(f32, x.sizes());
  expect_the_same(ops::Product{.parts = {{hidden, weights()}},
                               .x = room,
                               .gate = weights(),
                               .activation = Activation::gelu,
                               .norm = {.x = x, .weight = norm}},
                  {.parts = {{y, matrix({q4_k, width, rows})}}, .x = hidden, .residual = residual}, y);
}

/// Some slots are skipped, and one has a number out of range.
TEST_P(PackedYOnGpu, OfExperts) {
  constexpr int64_t width = 512, rows = 768, matrices = 24, used = 4;
  const int64_t tokens = GetParam();
  const Mirror experts = blank(Integer::i32, {used, tokens, 1, 1}).fill([](const Index& i) {
    return i[1] == 2 && i[0] == 0 ? matrices : i[1] % 4 == i[0] + 1 ? -1 : (5 * i[0] + 7 * i[1]) % matrices;
  });
  const Mirror x = random(f32, {width, 1, tokens, 1}), hidden = blank(f32, {rows, used, tokens, 1});
  Mirror y = blank(f32, {width, used, tokens, 1});
  ops::Product first = feed_forward(hidden, x, q4_k, matrices);
  first.experts = experts;
  expect_the_same(first, {.parts = {{y, matrix({q6_k, width, rows, matrices})}}, .x = hidden, .experts = experts}, y);
}

/// As one prompt, and as a token of each sequence, with values up to the largest f16.
TEST_P(PackedYOnGpu, OfAttention) {
  constexpr int64_t heads = 8, size = 128, keys = 288;
  const int64_t tokens = GetParam();
  for (const auto& [sequences, format] : {std::pair{int64_t{1}, f16}, {1, q8_0}, {tokens, f16}, {tokens, q8_0}}) {
    if (sequences > 64) continue;
    const int64_t queries = tokens / sequences;
    const Mirror q = random(f32, {size, queries, heads, sequences}), k = random(format, {size, keys, 2, sequences});
    Mirror v = random(format, k.sizes());
    if (format == f16) v.fill([numbers = v](const Index& i) { return i[0] == 9 ? 65504 : 1e4 * numbers(i); });
    const Mirror mask =
        blank(f16, {keys, queries, 1, 1}).fill([](const Index& i) { return i[0] > 3 * i[1] + 100 ? -HUGE_VAL : 0; });
    const Mirror attended = blank(f32, {size, heads, queries, sequences});
    Mirror y = blank(f32, {600, tokens, 1, 1});
    SCOPED_TRACE(testing::Message() << sequences << " sequences in " << name(format));
    expect_the_same(ops::FlashAttention{attended, q, k, v, mask, {}, 0.1F},
                    {.parts = {{y, matrix({format == f16 ? q4_k : q8_0, 600, heads * size})}},
                     .x = ops::reshaped(attended, {heads * size, tokens, 1, 1})},
                    y);
  }
}

INSTANTIATE_TEST_SUITE_P(Tokens, PackedYOnGpu, testing::Values(9, 16, 27, 64, 150, 515));

}  // namespace
}  // namespace kiln::test
