#include "trial/samples.hpp"

#include <algorithm>
#include <cmath>

#include "formats/weights.hpp"
#include "ops/attention/attention.hpp"
#include "ops/attention/plan.hpp"
#include "ops/conv/convolution.hpp"
#include "ops/linear/indexer.hpp"
#include "ops/matmul/launch.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/recurrent/chunked.hpp"

namespace kiln::trial {
namespace {

using gpu::view::Chunking;
using ops::Bucket;
using std::int64_t;

ops::MatmulKernels kernels_of(const Bucket& bucket, const Loaded& loaded, const Profile& profile) {
  const std::vector<ops::Method> methods = ops::methods_for(bucket, profile);
  return {*std::ranges::find(methods, loaded.rung->name, &ops::Method::name), quant::info_of(bucket.format),
          loaded.choice};
}

int64_t whole_blocks(int64_t columns, Format format) { return gpu::round_up<int64_t>(columns, block_length(format)); }

float* floats(const Tensor& tensor) { return static_cast<float*>(tensor.data); }

int64_t slots_of(const ProductSize& size) { return size.tokens * std::max(size.experts_used, 1); }

std::vector<Weights> copies_of(Bench& bench, const ProductSize& size) {
  const WeightsShape& shape = size.weights;
  const Tensor blocks = bench.weights(shape.format, {shape.columns, shape.rows, shape.matrices, 1});
  quant::Repacker repacker(bench.gpu().device(), bench.gpu().stream());
  std::vector<Weights> copies;
  while (std::ssize(copies) < size.copies) copies.push_back(repacker.copy_of(shape, blocks.data));
  return copies;
}

Matmul product_of(Bench& bench, const ProductSize& size, const Tensor& y) {
  const Tensor experts =
      size.experts_used > 0 ? bench.routing(size.tokens, size.experts_used, size.weights.matrices) : Tensor{};
  return {.y = floats(y),
          .x = floats(bench.activations({size.weights.columns, size.tokens, 1, 1})),
          .tokens = size.tokens,
          .experts = static_cast<std::int32_t*>(experts.data),
          .experts_used = size.experts_used};
}

Sample view_sample(Bench& bench, const Bucket& bucket) {
  const int64_t columns = whole_blocks(203, bucket.format), rows = 141;
  const int64_t vectors = bucket.size == Bucket::Size::one ? 1 : bucket.size == Bucket::Size::few ? 3 : 45;
  const ops::StridedJob job{bench.result({rows, vectors, 2, 1}), bench.weights(bucket.format, {columns, rows, 2, 1}),
                            bench.activations({columns, vectors, 2, 1})};
  return {job.y, 1, [&bench, bucket, job](const Loaded& loaded, int /*copy*/) {
            ops::Planner planner = bench.planner();
            const ops::MatmulKernels kernels = kernels_of(bucket, loaded, planner.profile());
            ops::family_of(kernels.method.family).launch(planner, kernels, job);
          }};
}

/// The first half of y has a plain product, and the second has one with a bias, a gate and a residual.
Sample small_product(Bench& bench, const Bucket& bucket) {
  const int tile = bucket.tokens(), tokens = tile == 1 ? 1 : bucket.size == Bucket::Size::few ? 5 : 2 * tile + 3;
  const WeightsShape shape{bucket.format, 301, whole_blocks(1131, bucket.format), bucket.experts ? 5 : 1};
  const ProductSize size{shape, tokens, bucket.experts ? 2 : 0};
  const Weights weights = copies_of(bench, size).front(), gate = copies_of(bench, size).front();
  const Tensor y = bench.result({shape.rows, slots_of(size), 2, 1});
  const Matmul plain = product_of(bench, size, y);
  Matmul fused = plain;
  fused.y += shape.rows * slots_of(size);
  fused.bias = floats(bench.activations({shape.rows, shape.matrices, 1, 1}, 0.3F));
  fused.residual = floats(bench.activations({shape.rows, slots_of(size), 1, 1}, 0.5F));
  return {y, 1, [&bench, bucket, weights, gate, plain, fused](const Loaded& loaded, int /*copy*/) {
            ops::Planner planner = bench.planner();
            const ops::MatmulKernels kernels = kernels_of(bucket, loaded, planner.profile());
            Matmul gated = fused;
            gated.gate = &gate;
            for (const Matmul& product : {plain, gated}) ops::plan_matmul(planner, kernels, weights, product);
          }};
}

ops::FlashAttention attention(Bench& bench, const ops::AttentionKind& kind) {
  constexpr int64_t keys = 333, kv_heads = 2, heads = 6;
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
Sample sample_of(Bench& bench, const jit::Ladder& ladder, const Operation& operation) {
  operation.check();
  return {operation.y, 1, [&bench, &ladder, operation](const Loaded& loaded, int /*copy*/) {
            ops::Planner planner = bench.planner();
            planner.insist(ladder.subject, loaded.choice);
            operation.plan(planner);
          }};
}

}  // namespace

Sample product_sample(Bench& bench, const Bucket& bucket, const ProductSize& size) {
  const std::vector<Weights> copies = copies_of(bench, size);
  const Tensor y = bench.result({size.weights.rows, slots_of(size), 1, 1});
  const Matmul product = product_of(bench, size, y);
  return {y, size.copies, [&bench, bucket, copies, product](const Loaded& loaded, int copy) {
            ops::Planner planner = bench.planner();
            ops::plan_matmul(planner, kernels_of(bucket, loaded, planner.profile()), copies.at(copy), product);
          }};
}

Sample small_sample(Bench& bench, const jit::Ladder& ladder) {
  const std::any& key = ladder.key;
  if (const auto* bucket = std::any_cast<Bucket>(&key))
    return bucket->strided ? view_sample(bench, *bucket) : small_product(bench, *bucket);
  if (const auto* kind = std::any_cast<ops::AttentionKind>(&key))
    return sample_of(bench, ladder, attention(bench, *kind));
  if (const auto* chunks = std::any_cast<ops::ChunkKey>(&key))
    return sample_of(bench, ladder, recurrence(bench, chunks->chunking));
  if (const auto* keys = std::any_cast<ops::Indexer>(&key))
    return sample_of(bench, ladder, indexer(bench, std::get<Format>(keys->k.type)));
  (void)std::any_cast<ops::Convolution>(key);
  return sample_of(bench, ladder, convolution(bench));
}

}  // namespace kiln::trial
