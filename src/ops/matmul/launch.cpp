#include "ops/matmul/launch.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "formats/weights.hpp"
#include "jit/shared.hpp"
#include "ops/aligned.hpp"
#include "ops/map/launch.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/matmul/vectors.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using std::int64_t;

/// In the order of Activation. GELU's tanh form and ReLU are both a gate times a sigmoid.
constexpr float unbounded = std::numeric_limits<float>::infinity();
constexpr std::array<gpu::Glu, 4> glus{{
    {1, 0, unbounded, 0},
    {1.5957691216F, 0.0713548163F, unbounded, 0},
    {std::numeric_limits<float>::max(), 0, unbounded, 0},
    {1.702F, 0, 7, 1},
}};

struct MatmulKey {
  Bucket bucket;
  WeightsShape shape;

  [[nodiscard]] jit::Ladder ladder(const Profile& profile) const { return ladder_for(bucket, profile, shape); }

  [[nodiscard]] MatmulKernels load(jit::Engine& engine, jit::Choice choice) const {
    const std::vector<Method> methods = methods_for(bucket, engine.profile());
    const std::size_t rung = choice.plan.index;
    const bool has_epilogue = !bucket.epilogue.functions.empty() && rung < methods.size();
    return {methods[rung % methods.size()], quant::info_of(bucket.format), std::move(choice), has_epilogue};
  }

  bool operator<(const MatmulKey& other) const { return bucket < other.bucket; }
};

const Weights::State& gate_of(const Weights& weights, const Matmul& product) {
  return Weights::State::of(product.gate != nullptr ? *product.gate : weights);
}

const MatmulKernels& best_kernels(Planner& planner, const Weights& weights, const Matmul& product,
                                  const MatmulTerms& terms) {
  MatmulProblem problem = problem_of(weights, product);
  if (terms.all_matrices > 0) problem.weights.matrices = terms.all_matrices;
  Bucket bucket = bucket_of(problem, planner.profile(), terms.rounding);
  bucket.too_wide_for_f16 = Weights::State::of(weights).too_wide_for_f16 || gate_of(weights, product).too_wide_for_f16;
  bucket.epilogue = Expression::of(terms.epilogue);
  return kernels_of(planner, bucket, weights.shape());
}

/// Where no specialised kernel could be had, the epilogue is a launch of its own.
void finish(Planner& planner, const MatmulKernels& kernels, const Weights& weights, const Matmul& product,
            const MatmulTerms& terms) {
  if (terms.epilogue.empty() || kernels.has_epilogue) return;
  Tensor y = dense(product.y, Format::f32, {weights.shape().rows, product.tokens * std::max(product.experts_used, 1)});
  if (product.y_stride != 0) y.strides[1] = product.y_stride * y.strides[0];
  launch_chain(planner, y, y, terms.epilogue);
}

/// The same product from token `first` on.
Matmul part_of(const Weights& weights, Matmul product, int64_t first, int64_t count) {
  const int64_t slot = first * std::max(product.experts_used, 1);
  const int64_t y_offset = slot * (product.y_stride != 0 ? product.y_stride : weights.shape().rows);
  product.tokens = count;
  product.y += y_offset;
  product.x +=
      (product.x_per_expert ? slot : first) * (product.x_stride != 0 ? product.x_stride : weights.shape().columns);
  if (product.residual != nullptr) product.residual += y_offset;
  if (product.experts != nullptr) product.experts += slot;
  return product;
}

bool has_foreign_gate(const GroupPart& part) {
  return part.product.gate != nullptr && part.product.gate->shape().format != part.weights->shape().format;
}

/// The gate alone, whose results go to y, and the weights with those as their residual.
std::array<GroupPart, 2> taken_apart(const GroupPart& part) {
  Matmul up = part.product;
  const Weights* gate = std::exchange(up.gate, nullptr);
  Matmul first = up;
  first.bias = std::exchange(up.gate_bias, nullptr);
  up.residual = up.y;
  return {{{gate, first}, {part.weights, up}}};
}

MatmulTerms after_gate(MatmulTerms terms) {
  terms.residual_is_gate = true;
  return terms;
}

}  // namespace

const MatmulKernels& kernels_of(Planner& planner, const Bucket& bucket, const WeightsShape& shape) {
  return planner.choose(MatmulKey{bucket, shape});
}

void plan_matmul(Planner& planner, const Weights& weights, const Matmul& product, const MatmulTerms& terms) {
  if (product.tokens == 0) return;
  const GroupPart whole{&weights, product};
  if (!has_foreign_gate(whole))
    return plan_matmul(planner, best_kernels(planner, weights, product, terms), weights, product, terms);
  if (plan_group(planner, {&whole, 1}, {}, terms)) return;
  const auto [gate, up] = taken_apart(whole);
  plan_matmul(planner, *gate.weights, gate.product, terms);
  plan_matmul(planner, weights, up.product, after_gate(terms));
}

void plan_matmul(Planner& planner, const MatmulKernels& kernels, const Weights& weights, const Matmul& product,
                 const MatmulTerms& terms) {
  const Family& family = family_of(kernels.method.family);
  const int tile = std::max(kernels.method.shape.tokens, 1);
  int64_t step = std::max<int64_t>(
      family.most_slots(kernels, problem_of(weights, product)) / std::max(product.experts_used, 1), 1);
  for (int64_t first = 0; first < product.tokens;) {
    const Matmul part = part_of(weights, product, first, std::min(step, product.tokens - first));
    try {
      family.launch(planner, kernels,
                    RepackedJob{describe(weights, part, terms),
                                {Weights::State::of(weights).first_gain, gate_of(weights, product).first_gain}});
      first += part.tokens;
    } catch (const Error& error) {  // a family takes its scratch memory before it launches anything
      if (error.code() != ErrorCode::out_of_memory || part.tokens <= tile) throw;
      planner.engine().shared().log.once(LogLevel::warn,
                                         "the GPU is nearly full, so products run in smaller parts, which is slower");
      step = gpu::round_up<int64_t>(part.tokens / 2, tile);
    }
  }
  finish(planner, kernels, weights, product, terms);
}

bool computes_in_halves(Planner& planner, const Weights& weights, const Matmul& product, const MatmulTerms& terms) {
  const auto does = [&](const GroupPart& part) {
    return best_kernels(planner, *part.weights, part.product, terms).method.in_halves();
  };
  const GroupPart whole{&weights, product};
  return has_foreign_gate(whole) ? std::ranges::any_of(taken_apart(whole), does) : does(whole);
}

bool plan_group(Planner& planner, std::span<const GroupPart> parts, const InputNorm& norm, const MatmulTerms& terms) {
  const bool gated = has_foreign_gate(parts[0]);
  const std::array<GroupPart, 2> halves = gated ? taken_apart(parts[0]) : std::array<GroupPart, 2>{};
  if (gated) parts = halves;
  std::vector<const MatmulKernels*> kernels;
  for (const auto& [weights, product] : parts) {
    if (product.experts == nullptr ? product.tokens != 1 : !gated) return false;
    kernels.push_back(&best_kernels(planner, *weights, product, terms));
    if (kernels.back()->method.family != Method::Family::vector) return false;
  }
  for (std::size_t first = 0; first < parts.size(); first += gpu::VectorProducts::kMost) {
    const std::size_t count = std::min<std::size_t>(parts.size() - first, gpu::VectorProducts::kMost);
    gpu::VectorProducts products{{}, norm.weight, norm.epsilon};
    for (std::size_t i = 0; i < count; ++i) {
      const auto& [weights, product] = parts[first + i];
      products.parts[i] = describe(*weights, product, gated && i == 1 ? after_gate(terms) : terms);
      if (!is_aligned(norm.weight, 16)) products.parts[i].whole_k_tiles = 0;
    }
    launch_vectors(planner, std::span(kernels).subspan(first, count), products,
                   gated ? VectorSharing::warps : VectorSharing::blocks);
  }
  for (std::size_t i = 0; i < parts.size(); ++i)
    finish(planner, *kernels[i], *parts[i].weights, parts[i].product, terms);
  return true;
}

void plan_strided(Planner& planner, const StridedJob& job, const Bucket& bucket) {
  const MatmulKernels& kernels = kernels_of(planner, bucket);
  family_of(kernels.method.family).launch(planner, kernels, job);
}

MatmulProblem problem_of(const Weights& weights, const Matmul& product) {
  return {weights.shape(), product.tokens, product.gate != nullptr, product.experts_used};
}

gpu::Product describe(const Weights& weights, const Matmul& product, const MatmulTerms& terms) {
  const bool gated = product.gate != nullptr;
  const auto& up = Weights::State::of(weights);
  const auto& gate = gate_of(weights, product);
  const auto rows = static_cast<int>(up.shape.rows);
  const auto columns = static_cast<int>(up.shape.columns);
  const int piece = quant::info_of(up.shape.format).strip.piece;
  const int pieces = ceil_div(columns, piece);
  const int x_stride = product.x_stride != 0 ? static_cast<int>(product.x_stride) : columns;
  const int y_stride = product.y_stride != 0 ? static_cast<int>(product.y_stride) : rows;
  const int slots_per_token = std::max(product.experts_used, 1);
  const bool y_in_pairs = !gated && is_aligned(product.y, 8) && y_stride % 2 == 0 && rows % 2 == 0;
  gpu::Product described{
      .weights = {up.strips(), gate.strips()},
      .gains = {up.gains, gate.gains},
      .biases = {product.bias, gated ? product.gate_bias : product.bias},
      .x = product.x,
      .y = product.y,
      .residual = product.residual,
      .experts = product.experts,
      .matrix_bytes = up.matrix_bytes,
      .x_stride = x_stride,
      .y_stride = y_stride,
      .rows = rows,
      .columns = columns,
      .matrices = static_cast<int>(up.shape.matrices),
      .tiles = ceil_div(rows, gated ? 8 : 16),
      .k_tiles = ceil_div(pieces, 4),
      .whole_k_tiles = is_aligned(product.x, 16) && x_stride % 4 == 0 ? columns / (4 * piece) : 0,
      .short_k_tile = pieces % 4 != 0 ? pieces / 4 : -1,
      .short_quarters = pieces % 4,
      .slots = static_cast<int>(product.tokens) * slots_per_token,
      .slots_per_x = product.x_per_expert ? 1 : slots_per_token,
      .glu = glus.at(static_cast<std::size_t>(product.activation)),
      .gated = gated,
      .residual_is_gate = terms.residual_is_gate,
      .plain = y_in_pairs && product.bias == nullptr && product.residual == nullptr && terms.epilogue.empty(),
      .y_in_pairs = y_in_pairs,
      .skips = terms.skips && product.experts != nullptr,
      .epilogue_numbers = {}};
  std::ranges::copy(numbers_of(terms.epilogue), described.epilogue_numbers);
  return described;
}

}  // namespace kiln::ops
