#include "trial/samples.hpp"

#include <array>
#include <cmath>

#include "ops/attention/plan.hpp"
#include "ops/attention/roped.hpp"
#include "ops/conv/convolution.hpp"
#include "ops/linear/indexer.hpp"
#include "ops/matmul/mix.hpp"
#include "ops/recurrent/chunked.hpp"
#include "trial/product_samples.hpp"

namespace kiln::trial {
namespace {

using gpu::attention::Form;
using gpu::view::Chunking;
using std::int64_t;

ops::FlashAttention attention(Bench& bench, const ops::AttentionKind& kind) {
  constexpr int64_t kv_heads = 2, heads = 6;
  const int64_t keys = kind.form == Form::any ? 333 : 336;
  constexpr float against_small_keys = 50;
  const int64_t queries = std::array{1, 7, 70}.at(static_cast<std::size_t>(kind.rows));
  const int64_t values = ops::value_size(kind);
  return {.y = bench.result({values, heads, queries, 1}),
          .q = bench.activations({kind.size, queries, heads, 1}, against_small_keys),
          .k = bench.weights(kind.key_format, {kind.size, keys, kv_heads, 1}),
          .v = bench.weights(kind.value_format, {values, keys, kv_heads, 1}),
          .mask = bench.weights(Format::f16, {keys, queries, 1, 1}),
          .scale = 1 / std::sqrt(static_cast<float>(kind.size))};
}

/// At position 0, where no column moves. Each run stores the same token into the same cell.
ops::RopedAttention roped_attention(Bench& bench, const ops::AttentionKind& kind) {
  ops::FlashAttention after = attention(bench, kind);
  const int64_t size = kind.size;
  const auto zeros = [&](Integer type) { return dense(bench.holding(std::array{0.F, 0.F}).data, type, {1}); };
  const auto by_heads = [](Tensor tensor) {
    std::swap(tensor.sizes[1], tensor.sizes[2]);
    std::swap(tensor.strides[1], tensor.strides[2]);
    return tensor;
  };
  const auto part = [&](const Tensor& y, float rms, bool stored, bool rotate) {
    return Rope::Part{by_heads(y), bench.activations({size, y.sizes[2], 1, 1}), bench.activations({size, 1, 1, 1}, rms),
                      stored ? zeros(Integer::i64) : Tensor{}, rotate};
  };
  std::vector<float> turns(size);
  for (int64_t i = 0; i < size; i += 2) turns[i] = 1;
  return {{{.parts = {part(after.q, 50, false, true), part(after.k, 0.05F, true, true), part(after.v, 1, true, false)},
            .positions = zeros(Integer::i32),
            .neox = true}},
          bench.holding(turns),
          after};
}

ops::Indexer indexer(Bench& bench, Format format) {
  constexpr int64_t size = 128, heads = 24, tokens = 37, keys = 3001;
  return {bench.result({keys, tokens, 1, 1}), bench.activations({size, heads, tokens, 1}),
          bench.weights(format, {size, 1, keys, 1}), bench.activations({heads, tokens, 1, 1}),
          bench.weights(Format::f16, {keys, tokens, 1, 1})};
}

ops::Convolution convolution(Bench& bench) {
  constexpr int64_t inputs = 37, outputs = 45;
  return {.y = bench.result({35, 33, outputs, 1}),
          .x = bench.activations({37, 35, inputs, 1}),
          .weights = bench.weights(Format::f16, {3, 3, inputs, outputs}),
          .inputs = inputs};
}

/// Its gates are small, so the state neither dies nor grows.
ops::Recurrence recurrence(Bench& bench, Chunking chunking) {
  constexpr int64_t size = 128, heads = 2, tokens = 77;
  const bool mamba = chunking == Chunking::mamba;
  const ops::Sizes rows{size, heads, tokens, 1}, state{size * size * heads, 1, 1, 1};
  const ops::Sizes gates{chunking == Chunking::delta_by_column ? size : 1, heads, mamba ? 1 : tokens, 1};
  return {.update = mamba ? ops::Update::mamba : ops::Update::delta,
          .y = bench.result(rows),
          .v = bench.activations(rows),
          .q = bench.activations(rows),
          .k = bench.activations(rows, 0.05F),
          .gate = bench.activations(gates, 0.005F),
          .rate = bench.activations({1, heads, tokens, 1}, 0.3F),
          .states = {.table = bench.activations(state, 0.1F), .last = bench.result(state)}};
}

template <class Operation>
Sample sample_of(Bench& bench, const jit::Ladder& ladder, const Operation& operation, const Tensor& y) {
  operation.check();
  return {y, 1, [&bench, &ladder, operation](const Loaded& loaded, int /*copy*/) {
            ops::Planner planner = bench.planner();
            planner.insist(ladder.subject, loaded.choice);
            operation.plan(planner);
          }};
}

template <class Operation>
Sample sample_of(Bench& bench, const jit::Ladder& ladder, const Operation& operation) {
  return sample_of(bench, ladder, operation, operation.y);
}

}  // namespace

std::optional<Sample> small_sample(Bench& bench, const jit::Ladder& ladder) {
  const std::any& key = ladder.key;
  if (const auto* bucket = std::any_cast<ops::Bucket>(&key)) return small_product_sample(bench, *bucket);
  if (key.type() == typeid(ops::Mix)) return mix_sample(bench, ladder);
  if (const auto* kind = std::any_cast<ops::AttentionKind>(&key)) {
    if (kind->form != Form::roped) return sample_of(bench, ladder, attention(bench, *kind));
    const ops::RopedAttention roped = roped_attention(bench, *kind);
    return sample_of(bench, ladder, roped, roped.attention.y);
  }
  if (const auto* chunks = std::any_cast<ops::ChunkKey>(&key))
    return sample_of(bench, ladder, recurrence(bench, chunks->chunking));
  if (const auto* keys = std::any_cast<ops::Indexer>(&key))
    return sample_of(bench, ladder, indexer(bench, std::get<Format>(keys->k.type)));
  (void)std::any_cast<ops::Convolution>(key);
  return sample_of(bench, ladder, convolution(bench));
}

}  // namespace kiln::trial
