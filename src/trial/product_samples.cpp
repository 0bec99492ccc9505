#include "trial/product_samples.hpp"

#include <algorithm>
#include <cmath>

#include "formats/weights.hpp"
#include "measure/random.hpp"
#include "ops/matmul/launch.hpp"
#include "ops/matmul/mix.hpp"
#include "ops/matmul/plan.hpp"

namespace kiln::trial {
namespace {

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

/// Products of one x with the norm before them, as a graph has them. Unlike the other samples' rows, theirs fill whole
/// tiles, for which the kernels have a faster way to write.
class NormedGroup {
 public:
  static constexpr int64_t rows = 288;

  /// `size` is that of each part, but for the format and the rows.
  NormedGroup(Bench& bench, const ProductSize& size) : size_(size) {
    const int64_t columns = size.weights.columns;
    const std::vector<float> weight = measure::random_activations(columns, 1);
    std::vector<float> x = measure::random_activations(columns * size.tokens, 2);
    for (int64_t i = 0; i < std::ssize(x); ++i) x[i] *= static_cast<float>(2 + i / columns % 3);
    first_ = product_of(bench, size, {});
    first_.x = floats(bench.holding(x));
    norm_ = {floats(bench.holding(weight)), 1};
    for (std::span rest(x); !rest.empty(); rest = rest.subspan(columns)) {
      double squares = 0;
      for (const double value : rest.first(columns)) squares += value * value;
      const double factor = 1 / std::sqrt(squares / static_cast<double>(columns) + norm_.epsilon);
      for (int64_t i = 0; i < columns; ++i) rest[i] *= static_cast<float>(factor * weight[i]);
    }
    normed_x_ = floats(bench.holding(x));
  }

  /// Its results follow those of the parts before.
  void add_part(Bench& bench, Format format, bool turns) {
    constexpr int head = 32;
    const float* table = turns ? floats(bench.activations({head, size_.tokens, 1, 1}, 0.7F)) : nullptr;
    parts_.push_back({weights_in(bench, format), {}, {table, nullptr, turns ? head / 2 : 0, 0}});
  }
  void add_gated_part(Bench& bench, Format format, Format of_gate) {
    parts_.push_back({weights_in(bench, format), weights_in(bench, of_gate), {}});
  }

  [[nodiscard]] int64_t results() const { return std::ssize(parts_) * rows * slots_of(size_); }

  /// Kernels that take no groups are given x with the host's norm, and one part at a time.
  void plan(ops::Planner& planner, std::span<const ops::MatmulKernels* const> kernels, float* y) const {
    std::vector<ops::GroupPart> parts;
    for (const Part& part : parts_) {
      Matmul product = first_;
      product.y = y + std::ssize(parts) * rows * slots_of(size_);
      product.gate = part.gate ? &*part.gate : nullptr;
      parts.push_back({&part.weights, product, part.heads});
    }
    if (ops::plan_group(planner, parts, norm_, {.kernels = kernels})) return;
    for (ops::GroupPart& part : parts) {
      part.product.x = normed_x_;
      ops::plan_matmul(planner, *part.weights, part.product, terms_for(part, {.kernels = kernels}));
    }
  }

 private:
  struct Part {
    Weights weights;
    std::optional<Weights> gate;
    gpu::Heads heads;
  };

  [[nodiscard]] Weights weights_in(Bench& bench, Format format) const {
    return copies_of(bench, {{format, rows, size_.weights.columns, size_.weights.matrices}, size_.tokens}).front();
  }

  ProductSize size_;
  Matmul first_;
  gpu::InputNorm norm_{};
  const float* normed_x_ = nullptr;
  std::vector<Part> parts_;
};

/// Too few to fill a tile, so that every rung takes them in one launch.
int64_t group_tokens(Bucket::Size size) { return std::max(Bucket{.size = size}.tokens() - 1, 1); }

/// y has a group, then a plain product, and then one with a bias, a gate and a residual.
Sample repacked_sample(Bench& bench, const Bucket& bucket) {
  const int tile = bucket.tokens(), tokens = tile == 1 ? 1 : bucket.size == Bucket::Size::few ? 5 : 2 * tile + 3;
  const int used = bucket.experts ? 2 : 0;
  const WeightsShape shape{bucket.format, 301, whole_blocks(1131, bucket.format), bucket.experts ? 5 : 1};
  NormedGroup group(
      bench, {{shape.format, 0, whole_blocks(1120, shape.format), shape.matrices}, group_tokens(bucket.size), used});
  group.add_part(bench, shape.format, false);
  if (!bucket.experts) group.add_part(bench, shape.format, !bucket.narrow);

  const ProductSize size{shape, tokens, used};
  const Weights weights = copies_of(bench, size).front(), gate = copies_of(bench, size).front();
  const Tensor y = bench.result({group.results() + 2 * shape.rows * slots_of(size), 1, 1, 1});
  Matmul plain = product_of(bench, size, y);
  plain.y += group.results();
  Matmul fused = plain;
  fused.y += shape.rows * slots_of(size);
  fused.bias = floats(bench.activations({shape.rows, shape.matrices, 1, 1}, 0.3F));
  fused.residual = floats(bench.activations({shape.rows, slots_of(size), 1, 1}, 0.5F));
  return {y, 1, [&bench, bucket, y, group, weights, gate, plain, fused](const Loaded& loaded, int /*copy*/) {
            ops::Planner planner = bench.planner();
            const ops::MatmulKernels kernels = kernels_of(bucket, loaded, planner.profile());
            group.plan(planner, std::array{&kernels}, floats(y));
            Matmul gated = fused;
            gated.gate = bucket.narrow ? nullptr : &gate;
            for (const Matmul& product : {plain, gated}) ops::plan_matmul(planner, kernels, weights, product);
          }};
}

/// Each format's kernels for a rung of the mix. Empty if one cannot be had.
std::vector<ops::MatmulKernels> kernels_of(jit::Engine& engine, const jit::Ladder& mixed, const jit::Rung& rung) {
  std::vector<ops::MatmulKernels> all;
  for (const MixPart& part : parts_of(mixed, rung, engine.profile())) {
    const std::optional<Loaded> loaded = load_rung(engine, part.ladder, part.rung);
    if (!loaded) return {};
    all.push_back(kernels_of(std::any_cast<Bucket>(part.ladder.key), *loaded, engine.profile()));
  }
  return all;
}

using MixPlan = std::function<void(ops::Planner&, std::span<const ops::MatmulKernels* const>)>;

constexpr int64_t mix_columns = 1280;  // whole blocks of any format

std::pair<Tensor, MixPlan> group_of_mix(Bench& bench, const ops::Mix& mix) {
  NormedGroup group(bench, {{mix.formats[0], 0, mix_columns}, group_tokens(mix.size)});
  if (mix.sharing == ops::Sharing::gated) {
    group.add_gated_part(bench, mix.formats[1], mix.formats[0]);
  } else {
    for (const Format format : mix.formats) group.add_part(bench, format, format == mix.formats[0]);
  }
  const Tensor y = bench.result({group.results(), 1, 1, 1});
  return {y, [y, group](ops::Planner& planner, auto kernels) { group.plan(planner, kernels, floats(y)); }};
}

std::pair<Tensor, MixPlan> summed_experts(Bench& bench, Format format) {
  constexpr int64_t rows = 301, tokens = 2;
  constexpr int used = 3;
  const ProductSize size{{format, rows, mix_columns, 5}, tokens, used};
  const ops::CombineExperts sum{bench.result({rows, tokens, 1, 1}), bench.result({rows, used, tokens, 1}),
                                bench.activations({used, tokens, 1, 1}), bench.activations({rows, tokens, 1, 1}, 0.5F)};
  Matmul product = product_of(bench, size, sum.x);
  product.bias = floats(bench.activations({rows, size.weights.matrices, 1, 1}, 0.3F));
  return {sum.y, [sum, product, weights = copies_of(bench, size).front()](ops::Planner& planner, auto kernels) {
            ops::plan_summed(planner, weights, product, sum, {.kernels = kernels});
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

Sample small_product_sample(Bench& bench, const Bucket& bucket) {
  return bucket.strided ? view_sample(bench, bucket) : repacked_sample(bench, bucket);
}

std::vector<MixPart> parts_of(const jit::Ladder& mixed, const jit::Rung& rung, const Profile& profile) {
  const auto& mix = std::any_cast<const ops::Mix&>(mixed.key);
  std::vector<MixPart> parts;
  for (const Format format : mix.formats) {
    jit::Ladder ladder = ops::ladder_for({format, mix.size, mix.sharing == ops::Sharing::summed}, profile, {format});
    ladder.problem = mixed.problem;  // for a record
    const auto same = std::ranges::find(ladder.rungs.begin(), ladder.rungs.end() - 1, rung.name, &jit::Rung::name);
    const std::size_t place = same - ladder.rungs.begin();
    parts.push_back({std::move(ladder), place});
  }
  return parts;
}

std::optional<Sample> mix_sample(Bench& bench, const jit::Ladder& ladder) {
  const auto& mix = std::any_cast<const ops::Mix&>(ladder.key);
  if (kernels_of(bench.planner().engine(), ladder, ladder.rungs.back()).empty()) return std::nullopt;

  auto [y, plan] =
      mix.sharing == ops::Sharing::summed ? summed_experts(bench, mix.formats[0]) : group_of_mix(bench, mix);
  return Sample{y, 1, [&bench, &ladder, plan = std::move(plan)](const Loaded& loaded, int /*copy*/) {
                  ops::Planner planner = bench.planner();
                  const auto kernels = kernels_of(planner.engine(), ladder, *loaded.rung);
                  std::vector<const ops::MatmulKernels*> given(kernels.size());
                  std::ranges::transform(kernels, given.begin(), [](const ops::MatmulKernels& own) { return &own; });
                  planner.insist(ladder.subject, loaded.choice);
                  plan(planner, given);
                }};
}

}  // namespace kiln::trial
