// Inputs on which attention kernels have given NaN or nonsense, on every rung.
#include "ops/attention_fixture.hpp"

namespace kiln::test {
namespace {

using AttentionEdgesOnGpu = AttentionTest;
INSTANTIATE_TEST_SUITE_P(Rungs, AttentionEdgesOnGpu, stand_ins(), name_of);

/// Every score is `centre` plus a multiple of a quarter between -2 and 2, exactly.
AttentionCase scores_near(float centre, int queries, int keys, int head_size) {
  AttentionShape shape = small_shape(queries, keys);
  shape.head_size = head_size;
  AttentionCase input(shape, 1);
  input.settings.scale = 1;
  std::ranges::fill(input.q, 0);
  for (std::size_t row = 0; row < input.rows(); ++row) input.q[row * head_size] = 500, input.q[row * head_size + 1] = 1;
  for (int key = 0; key < keys; ++key) {
    for (int head = 0; head < shape.kv_heads; ++head) {
      set_half(input.key(0, key, head), 0, centre / 500);
      set_half(input.key(0, key, head), 1, static_cast<float>((key * 7 + head) % 17 - 8) / 4);
    }
  }
  return input;
}

void poison(AttentionCase& input, std::int64_t key) {
  for (int head = 0; head < input.shape().kv_heads; ++head) {
    std::ranges::fill(input.key(0, key, head), std::byte{0xff});
    std::ranges::fill(input.value(0, key, head), std::byte{0xff});
  }
}

TEST_P(AttentionEdgesOnGpu, PaddingOfARaggedTileNeverEntersTheMaximumOfScoresNearMinus1000) {
  for (const int queries : few_and_many) {
    for (const int keys : {1, 129, 1025}) expect_right(scores_near(-1000, queries, keys, 72));
  }
}

TEST_P(AttentionEdgesOnGpu, ScoresNearMinus100000GiveTheSoftmaxOfTheirDifferences) {
  for (const int queries : few_and_many) {
    for (const float centre : {-100'000.0F, 100'000.0F}) expect_right(scores_near(centre, queries, 257, 128));
  }
}

TEST_P(AttentionEdgesOnGpu, ARowWithEveryKeyMaskedGivesZeros) {
  for (const int queries : few_and_many) {
    for (const int hidden_rows : {1, queries}) {
      AttentionCase input(small_shape(queries, 2000), 2);
      input.set_causal_mask();
      std::fill_n(input.mask.begin(), hidden_rows * 2000, measure::hidden_key);
      const std::vector<float> results = run(input);
      EXPECT_EQ(std::count(results.begin(), results.end(), 0.0F), hidden_rows * 4 * 128);
      expect_right(input, results, 3);
    }
  }
}

TEST_P(AttentionEdgesOnGpu, NoKeysGiveZeros) {
  for (const int queries : few_and_many) {
    AttentionCase input(small_shape(queries, 0), 3);
    input.sinks = {1, 2, 3, 4};
    EXPECT_EQ(run(input), std::vector<float>(input.rows() * 128));
  }
}

TEST_P(AttentionEdgesOnGpu, ASplitWithEveryKeyMaskedHasNoWeight) {
  for (const int queries : few_and_many) {
    AttentionCase input = scores_near(-1000, queries, 9000, 128);
    input.mask.assign(std::size_t{9000} * queries, measure::hidden_key);
    for (int query = 0; query < queries; ++query) input.mask[query * 9000 + (8999 + query * 1301) % 9000] = 0;
    expect_right(input);
  }
}

TEST_P(AttentionEdgesOnGpu, NanBytesInMaskedAndUnusedSlotsDoNotLeak) {
  for (const Format format : {Format::f16, Format::bf16, Format::q8_0}) {
    for (const int queries : few_and_many) {
      AttentionCase input(small_shape(queries, 900, format), 4);
      input.key_counts = {843};
      input.mask.assign(std::size_t{900} * queries, 0);
      for (int key = 0; key < 900; ++key) {
        const bool masked = key % 37 == 0 || (key > 250 && key < 520);
        if (masked || key >= 843) poison(input, key);
        for (int query = 0; query < queries && masked; ++query) input.mask[query * 900 + key] = measure::hidden_key;
      }
      expect_right(input);
    }
  }
}

TEST_P(AttentionEdgesOnGpu, ABadKeyOrValueSpoilsOnlyTheQueriesThatSeeIt) {
  for (const int queries : few_and_many) {
    for (const bool in_value : {false, true}) {
      AttentionCase input(small_shape(queries, 301), 5);
      input.settings.causal = true;
      const std::vector<float> clean = run(input);
      for (const int head : {0, 1}) {
        set_half(in_value ? input.value(0, 300, head) : input.key(0, 300, head), 77, in_value ? HUGE_VALF : NAN);
      }
      const std::vector<float> results = run(input);
      const auto last_query = results.end() - std::ptrdiff_t{4} * 128;
      EXPECT_TRUE(std::equal(results.begin(), last_query, clean.begin())) << queries << ' ' << in_value;
      for (std::ptrdiff_t head = 0; head < 4; ++head) EXPECT_FALSE(std::isfinite(last_query[head * 128 + 77]));
    }
  }
}

TEST_P(AttentionEdgesOnGpu, LongSumsOfLargeValuesDoNotOverflow) {
  for (const int queries : {1, 33}) {
    AttentionCase input(small_shape(queries, 70'000), 6);
    std::ranges::fill(input.q, 0);
    fill_halves(input.v, 60'000);
    for (const float result : run(input)) ASSERT_NEAR(result, 60'000, 60);
  }
}

TEST_P(AttentionEdgesOnGpu, ManyWeightsTooSmallForF16StillAddUp) {
  for (const int queries : {1, 33}) {
    AttentionCase input = scores_near(0, queries, 8000, 128);
    fill_halves(input.v, 1);
    for (const int head : {0, 1}) set_half(input.key(0, 0, head), 1, 20), fill_halves(input.value(0, 0, head), 0);
    expect_right(input, 17);
  }
}

TEST_P(AttentionEdgesOnGpu, QueriesTooLargeForF16DoNotOverflow) {
  for (const int queries : few_and_many) {
    AttentionCase input(small_shape(queries, 300), 7);
    for (float& element : input.q) element *= 1e6F;
    input.settings.scale = 1e-7F;
    input.settings.alibi_max_bias = 4;
    input.settings.causal = true;
    input.sinks = {1, 2, 3, 4};
    expect_right(input);
  }
}

}  // namespace
}  // namespace kiln::test
