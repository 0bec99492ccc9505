// Ordinary inputs, on every rung.
#include <random>

#include "jit/engine.hpp"
#include "ops/attention_fixture.hpp"

namespace kiln::test {
namespace {

using AttentionOnGpu = AttentionTest;
INSTANTIATE_TEST_SUITE_P(Rungs, AttentionOnGpu, stand_ins(), name_of);

/// Stretches of zeros, of hidden keys and of biases, so that tiles of every kind occur.
void set_patchy_mask(AttentionCase& input, int heads = 1, int sequences = 1) {
  input.settings.mask = {.heads = heads, .sequences = sequences};
  const AttentionShape& shape = input.shape();
  const auto noise = measure::random_activations(shape.queries * shape.keys * heads * sequences, 7);
  for (std::int64_t i = 0; i < std::ssize(noise); ++i) {
    const std::int64_t line = i / shape.keys;
    const auto kind = (i % shape.keys / 300 + line % shape.queries / 70 + line / shape.queries) % 3;
    input.mask.push_back(kind == 0 ? 0 : kind == 1 || noise[i] > 1 ? measure::hidden_key : measure::to_f16(noise[i]));
  }
}

TEST_P(AttentionOnGpu, IsRightAtEveryEdgeOfATile) {
  for (const auto& [queries, keys] : std::initializer_list<std::pair<int, int>>{{1, 1},
                                                                                {1, 17},
                                                                                {1, 256},
                                                                                {1, 257},
                                                                                {8, 1000},
                                                                                {9, 513},
                                                                                {32, 64},
                                                                                {33, 1},
                                                                                {64, 128},
                                                                                {65, 129},
                                                                                {200, 200}}) {
    for (const bool causal : {false, true}) {
      AttentionCase input(small_shape(queries, keys), keys);
      input.settings.causal = causal;
      expect_right(input);
    }
  }
}

TEST_P(AttentionOnGpu, GroupsOfAnySizeShareAKvHead) {
  for (const auto& [heads, kv_heads] : {std::pair{3, 3}, {14, 2}, {40, 1}}) {
    for (const int queries : {1, 70}) {
      AttentionCase input({.queries = queries, .keys = 300, .heads = heads, .kv_heads = kv_heads, .head_size = 128}, 1);
      input.set_causal_mask();
      expect_right(input, queries > 1 ? 11 : 1);
    }
  }
}

void add_sizes(std::vector<AttentionCase>& cases, Format format, std::initializer_list<int> sizes) {
  for (const int size : sizes) {
    for (const int queries : few_and_many) {
      AttentionShape shape = small_shape(queries, 333, format);
      shape.head_size = size;
      cases.emplace_back(shape, size).settings.causal = true;
    }
  }
}

#define KILN_SIZES_TEST(name, format, ...)                        \
  TEST_P(AttentionOnGpu, name) {                                  \
    std::vector<AttentionCase> cases;                             \
    add_sizes(cases, format, {__VA_ARGS__});                      \
    for (const AttentionCase& input : cases) expect_right(input); \
  }
KILN_SIZES_TEST(TakesHeadSizes72And80And88, Format::f16, 72, 80, 88)
KILN_SIZES_TEST(TakesSmallHeads, Format::f16, 8, 40, 64)
KILN_SIZES_TEST(TakesLargeHeads, Format::f16, 136, 256)
KILN_SIZES_TEST(TakesBf16, Format::bf16, 112, 128)
KILN_SIZES_TEST(TakesQ8RowsOfAnyAlignment, Format::q8_0, 96, 128)
KILN_SIZES_TEST(TakesSmallQ4Heads, Format::q4_0, 32, 64)
KILN_SIZES_TEST(TakesBlocksWithAnOffset, Format::q4_1, 96, 128)
KILN_SIZES_TEST(TakesBlocksWithFifthBits, Format::q5_0, 32, 64, 128)
KILN_SIZES_TEST(TakesBlocksWithAnOffsetAndFifthBits, Format::q5_1, 64, 256)
KILN_SIZES_TEST(TakesBlocksWithATable, Format::iq4_nl, 96, 128)
KILN_SIZES_TEST(TakesEightBitFloats, Format::f8_e4m3, 40, 72, 128, 256)
KILN_SIZES_TEST(TakesF32, Format::f32, 40, 72, 128, 256)

TEST_P(AttentionOnGpu, KeysAndValuesMayDifferInFormatAndSize) {
  for (const int queries : few_and_many) {
    AttentionShape shape = small_shape(queries, 700, Format::q8_0);
    shape.head_size = 192, shape.value_size = 128, shape.value_format = Format::f16;
    expect_right(AttentionCase(shape, 2));
    shape.head_size = 128, shape.value_size = 64, shape.key_format = Format::f16;
    expect_right(AttentionCase(shape, 2));
    shape.value_size = 128, shape.key_format = Format::f32, shape.value_format = Format::q5_0;
    expect_right(AttentionCase(shape, 2));
    shape.key_format = Format::f8_e4m3, shape.value_format = Format::f32;
    expect_right(AttentionCase(shape, 2));
  }
}

TEST_P(AttentionOnGpu, MasksOfAnyAlignmentRepeatOverHeadsAndSequences) {
  for (const int queries : few_and_many) {
    for (const auto& [keys, heads, sequences] : {std::tuple{1024, 1, 1}, {1001, 1, 2}, {1000, 4, 1}, {777, 2, 2}}) {
      AttentionShape shape = small_shape(queries, keys);
      shape.sequences = 4;
      AttentionCase input(shape, 3);
      set_patchy_mask(input, heads, sequences);
      input.settings.causal = keys == 1000;
      expect_right(input, queries > 3 ? 7 : 1);
    }
  }
}

TEST_P(AttentionOnGpu, AppliesAlibiSoftcapAndSinksAloneAndTogether) {
  for (const int queries : few_and_many) {
    for (const unsigned steps : {1U, 2U, 4U, 7U, 9U, 15U}) {
      AttentionCase input({.queries = queries, .keys = 400, .heads = 6, .kv_heads = 3, .head_size = 128}, steps);
      if ((steps & 1U) != 0) input.settings.alibi_max_bias = 8;
      if ((steps & 2U) != 0) input.settings.softcap = 1.5;
      if ((steps & 4U) != 0) input.sinks = {5, -3, 0, 8, -HUGE_VALF, 6};
      if ((steps & 8U) != 0) set_patchy_mask(input);
      input.settings.causal = input.mask.empty();
      expect_right(input, queries > 3 ? 5 : 1);
    }
  }
}

TEST_P(AttentionOnGpu, TakesAnyFiniteScale) {
  for (const int queries : few_and_many) {
    for (const float scale : {0.2F, -0.1F, 0.0F, 1e-38F}) {
      AttentionCase input(small_shape(queries, 320), 4);
      set_patchy_mask(input);
      input.settings.scale = scale;
      expect_right(input);
    }
  }
}

TEST_P(AttentionOnGpu, LongCachesWithHolesTakeSeveralPassesAndRounds) {
  for (const int queries : {1, 40}) {
    AttentionCase input(small_shape(queries, 20'000), 5);
    set_patchy_mask(input);
    input.sinks = {9, 0, 7, 8};
    expect_right(input, queries > 1 ? 13 : 1);
  }
  // So many tiles of rows that no block shares its keys with another.
  AttentionCase input({.queries = 1, .keys = 9000, .heads = 4800, .kv_heads = 1, .head_size = 72}, 6);
  expect_right(input, 401);
}

TEST_P(AttentionOnGpu, CutsAPromptIntoSharesAndGivesTheSameBitsEachTime) {
  AttentionCase input({.queries = 1500, .keys = 2100, .heads = 8, .kv_heads = 2, .head_size = 128}, 8);
  input.settings.causal = true;
  const std::vector<float> first = run(input);
  expect_right(input, first, 61);
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(run(input) == first);
}

TEST_P(AttentionOnGpu, ManySequencesOfDifferentLengthsTakeOneCall) {
  for (const int queries : few_and_many) {
    AttentionShape shape = small_shape(queries, queries == 3 ? 4500 : 1500);
    shape.sequences = queries == 3 ? 6 : 25;
    shape.heads = queries == 3 ? 48 : 4, shape.kv_heads = queries == 3 ? 24 : 2;
    shape.head_size = 72;
    AttentionCase input(shape, 9);
    std::minstd_rand random(1);
    for (int i = 0; i < shape.sequences; ++i) input.key_counts.push_back(static_cast<int>(random() % shape.keys));
    input.key_counts[0] = 0, input.key_counts[1] = INT32_MAX, input.key_counts[2] = -5;
    input.settings.causal = true;
    expect_right(input, 29);
  }
}

TEST_P(AttentionOnGpu, AGraphServesAGrowingCache) {
  for (const int queries : few_and_many) {
    AttentionCase input(small_shape(queries, 3000), 10);
    input.settings.causal = true;
    const measure::Array<std::int32_t> count(gpu(), 1);
    measure::DeviceAttention device(gpu(), input);
    device.operation.key_counts = count.data();
    const cuda::Graph graph(jit::Engine::of(gpu().device())->gpu(), gpu().stream(),
                            [&] { attention(gpu().device(), device.operation); });
    for (const int keys : {75, 76, 1290, 3000}) {
      input.key_counts = {keys};
      count.upload(input.key_counts);
      device.y.poison();
      graph.launch(gpu().stream());
      expect_right(input, device.y.download(), 5);
    }
  }
}

/// A dense [token][head] tensor laid out by head, with gaps of NaN, the last head more than 2^31 bytes from the first.
struct FarView {
  FarView(const measure::Gpu& gpu, std::byte* start, std::span<const std::byte> dense, std::int64_t tokens, int heads)
      : row(std::ssize(dense) / tokens / heads),
        data(start),
        strides{row + 48, (std::int64_t{9} << 28) / (heads - 1), 0} {
    for (int head = 0; head < heads; ++head) {
      std::vector<std::byte> rows(tokens * strides.token, std::byte{0xff});
      for (std::int64_t i = 0; i < tokens; ++i)
        std::memcpy(&rows[i * strides.token], &dense[(i * heads + head) * row], row);
      gpu.upload(data + head * strides.head, rows);
    }
  }
  std::int64_t row;
  std::byte* data;
  AttentionStrides strides;
};

TEST_P(AttentionOnGpu, ReadsAndWritesStridedViewsWithOffsetsPast2To31) {
  constexpr std::size_t apart = 1 << 20;
  const auto memory = gpu().allocate((std::size_t{9} << 28) + 4 * apart);
  auto* start = static_cast<std::byte*>(memory.get());
  for (const int queries : few_and_many) {
    const AttentionCase input(small_shape(queries, 500, Format::q8_0), 11);
    std::vector<float> results(input.rows() * 128, NAN);
    const FarView q(gpu(), start, std::as_bytes(std::span(input.q)), queries, 4);
    const FarView y(gpu(), start + apart, std::as_bytes(std::span(results)), queries, 4);
    const FarView k(gpu(), start + 2 * apart + 8, input.k, 500, 2), v(gpu(), start + 3 * apart, input.v, 500, 2);
    attention(gpu().device(), {.shape = input.shape(),
                               .y = reinterpret_cast<float*>(y.data),
                               .q = reinterpret_cast<const float*>(q.data),
                               .k = k.data,
                               .v = v.data,
                               .stream = gpu().stream(),
                               .y_strides = y.strides,
                               .q_strides = q.strides,
                               .k_strides = k.strides,
                               .v_strides = v.strides});
    for (int head = 0; head < 4; ++head) {
      std::vector<float> rows(queries * y.strides.token / sizeof(float));
      gpu().download(std::as_writable_bytes(std::span(rows)), y.data + head * y.strides.head);
      for (std::int64_t i = 0; i < queries; ++i) {
        const auto row = rows.begin() + i * std::ssize(rows) / queries;
        std::copy_n(row, 128, results.begin() + (i * 4 + head) * 128);
        ASSERT_TRUE(std::isnan(row[128])) << "the gap after a row was written";
      }
    }
    expect_right(input, results);
  }
}

}  // namespace
}  // namespace kiln::test
