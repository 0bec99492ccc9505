#include "ops/matmul/launch.hpp"

#include <algorithm>
#include <array>

#include "formats/weights.hpp"
#include "jit/shared.hpp"
#include "ops/aligned.hpp"
#include "ops/map/launch.hpp"
#include "ops/matmul/group.hpp"
#include "ops/matmul/mix.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/matmul/tuning.hpp"

namespace kiln::ops {
namespace {

using std::int64_t;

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

/// `sibling_rows` are those of other products that may share the launch.
const MatmulKernels& best_kernels(Planner& planner, const Weights& weights, const Matmul& product,
                                  const MatmulTerms& terms, int64_t sibling_rows = 0) {
  for (const MatmulKernels* given : terms.kernels) {
    if (given->format.format == weights.shape().format) return *given;
  }
  MatmulProblem problem = problem_of(weights, product);
  problem.weights.rows += sibling_rows;
  if (terms.all_matrices > 0) problem.weights.matrices = terms.all_matrices;
  Bucket bucket = bucket_of(problem, planner.profile(), terms.rounding, terms.heads.pairs > 0);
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
GroupPart part_of(GroupPart whole, int64_t first, int64_t count) {
  auto& [weights, product, heads, biases_by_token] = whole;
  const int64_t slot = first * std::max(product.experts_used, 1);
  const int64_t y_offset = slot * (product.y_stride != 0 ? product.y_stride : weights->shape().rows);
  product.tokens = count;
  if (heads.turns != nullptr) heads.turns += first * 2 * heads.pairs;
  if (heads.cells != nullptr) {
    heads.cells += first;
  } else {
    product.y += y_offset;
  }
  product.x +=
      (product.x_per_expert ? slot : first) * (product.x_stride != 0 ? product.x_stride : weights->shape().columns);
  if (biases_by_token[0]) product.bias += first * weights->shape().rows;
  if (biases_by_token[1]) product.gate_bias += first * weights->shape().rows;
  if (product.residual != nullptr) product.residual += y_offset;
  if (product.experts != nullptr) product.experts += slot;
  return whole;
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
  return {{{gate, first, {}, {part.biases_by_token[1]}}, {part.weights, up, {}, {part.biases_by_token[0]}}}};
}

MatmulTerms after_gate(MatmulTerms terms) {
  terms.residual_is_gate = true;
  return terms;
}

gpu::Product described(const GroupPart& part, const gpu::InputNorm& norm, const MatmulTerms& terms) {
  gpu::Product product = describe(*part.weights, part.product, terms_for(part, terms));
  product.norm = norm;
  if (!is_aligned(norm.weight, 16)) product.whole_k_tiles = 0;
  return product;
}

/// The kernels that take both formats in one tile, if there are any.
const MatmulKernels* kernels_of_both(Planner& planner, const Group& apart) {
  const Method& method = apart.kernels().method;
  const Extent extent = extent_of(apart.product());
  // Experts that are not sorted have the ladder of one token, whatever its rung.
  const bool fits = extent.matrices > 0 ? !method.streams() && method.shape.tokens <= tuning::most_mixed_tokens
                                        : extent.slots > 1 && extent.slots <= tuning::most_mixed_tokens;
  if (!fits || !family_of(method.family).mixes_formats()) return nullptr;
  const Mix mix{
      {apart.kernels(0).format.format, apart.kernels(1).format.format}, Sharing::gated, size_for(method.shape.tokens)};
  return mix.gated_kernels(planner, method.kind());
}

/// False if the memory is short. Then nothing has been written that a second try would read: a single product has
/// launched nothing yet, and several have no residual of the caller's.
bool launch_groups(Planner& planner, std::span<const Group> groups) {
  try {
    for (const Group& group : groups) family_of(group.kernels().method.family).launch_group(planner, group);
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    return false;
  }
}

/// As one launch, or else as two that share the norm and the pass that packs x.
bool plan_foreign_gate(Planner& planner, const GroupPart& whole, const gpu::InputNorm& norm, const MatmulTerms& terms) {
  Group group;
  for (const GroupPart& part : taken_apart(whole)) {
    const MatmulKernels* kernels = kernels_in_group(planner, {}, part, terms);
    if (kernels == nullptr || !group.has_room_for(*kernels)) return false;
    group.add(*kernels, described(part, norm, group.size() == 1 ? after_gate(terms) : terms));
  }
  const Method& method = group.kernels().method;
  // Slots are sorted for one size of tile.
  if (whole.product.experts != nullptr && method.shape.tokens != group.kernels(1).method.shape.tokens) return false;
  if (method.family == Method::Family::vector) {
    launch_gated_vectors(planner, group);
    return true;
  }
  if (const MatmulKernels* both = kernels_of_both(planner, group)) group = {*both, described(whole, norm, terms)};
  return launch_groups(planner, {&group, 1});
}

}  // namespace

MatmulTerms terms_for(const GroupPart& part, MatmulTerms terms) {
  terms.heads = part.heads;
  terms.biases_by_token = part.biases_by_token;
  return terms;
}

const MatmulKernels& kernels_of(Planner& planner, const Bucket& bucket, const WeightsShape& shape) {
  return planner.choose(MatmulKey{bucket, shape});
}

const MatmulKernels* kernels_in_group(Planner& planner, std::span<const GroupPart> parts, const GroupPart& part,
                                      const MatmulTerms& terms) {
  int64_t sibling_rows = 0;
  for (const GroupPart& other : parts) {
    if (&other != &part && other.weights->shape().format == part.weights->shape().format)
      sibling_rows += other.weights->shape().rows;
  }
  const MatmulKernels& kernels =
      best_kernels(planner, *part.weights, part.product, terms_for(part, terms), sibling_rows);
  const Family& family = family_of(kernels.method.family);
  const int64_t slots = part.product.tokens * std::max(part.product.experts_used, 1);
  const bool fits = slots <= family.most_slots(kernels, problem_of(*part.weights, part.product));
  const bool has_pass =
      kernels.method.family == Method::Family::warpgroup || kernels.method.family == Method::Family::tiled;
  return family.takes_groups() && fits && (has_pass || terms.x_gate.values == nullptr) ? &kernels : nullptr;
}

void plan_matmul(Planner& planner, const Weights& weights, const Matmul& product, const MatmulTerms& terms) {
  if (product.tokens == 0) return;
  const GroupPart whole{&weights, product, {}, terms.biases_by_token};
  if (!has_foreign_gate(whole))
    return plan_matmul(planner, best_kernels(planner, weights, product, terms), weights, product, terms);
  if (plan_foreign_gate(planner, whole, {}, terms)) return;
  const auto [gate, up] = taken_apart(whole);
  plan_matmul(planner, *gate.weights, gate.product, terms_for(gate, terms));
  plan_matmul(planner, weights, up.product, after_gate(terms_for(up, terms)));
}

void plan_matmul(Planner& planner, const MatmulKernels& kernels, const Weights& weights, const Matmul& product,
                 const MatmulTerms& terms) {
  const Family& family = family_of(kernels.method.family);
  const int tile = std::max(kernels.method.shape.tokens, 1);
  int64_t step = std::max<int64_t>(
      family.most_slots(kernels, problem_of(weights, product)) / std::max(product.experts_used, 1), 1);
  for (int64_t first = 0; first < product.tokens;) {
    const GroupPart part =
        part_of({&weights, product, terms.heads, terms.biases_by_token}, first, std::min(step, product.tokens - first));
    const int64_t tokens = part.product.tokens;
    try {
      family.launch(planner, kernels,
                    RepackedJob{described(part, {}, terms),
                                {Weights::State::of(weights).first_gain, gate_of(weights, product).first_gain}});
      first += tokens;
    } catch (const Error& error) {  // a family takes its scratch memory before it launches anything
      if (error.code() != ErrorCode::out_of_memory || tokens <= tile) throw;
      planner.engine().shared().log.once(LogLevel::warn,
                                         "the GPU is nearly full, so products run in smaller parts, which is slower");
      step = gpu::round_up<int64_t>(tokens / 2, tile);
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

bool plan_group(Planner& planner, std::span<const GroupPart> parts, const gpu::InputNorm& norm,
                const MatmulTerms& terms) {
  if (parts[0].product.tokens == 0) return true;
  if (has_foreign_gate(parts[0])) return plan_foreign_gate(planner, parts[0], norm, terms);
  std::vector<Group> groups(1);
  for (const GroupPart& part : parts) {
    const MatmulKernels* kernels = kernels_in_group(planner, parts, part, terms);
    if (kernels == nullptr) return false;
    if (!groups.back().has_room_for(*kernels)) groups.emplace_back();
    groups.back().add(*kernels, described(part, norm, terms));
  }
  if (!launch_groups(planner, groups)) return false;
  finish(planner, groups[0].kernels(), *parts[0].weights, parts[0].product, terms);
  return true;
}

void plan_summed(Planner& planner, const Weights& weights, const Matmul& product, const CombineExperts& sum,
                 const MatmulTerms& terms) {
  if (product.tokens == 0) return;
  const auto floats = [](const Tensor& tensor) { return static_cast<float*>(tensor.data); };
  const gpu::SlotSum slots{floats(sum.y),           floats(sum.weights),  floats(sum.gains),    floats(sum.shared),
                           floats(sum.shared_gate), floats(sum.residual), product.experts_used, 0};
  const GroupPart part{&weights, product};
  const MatmulKernels* kernels = kernels_in_group(planner, {}, part, terms);
  if (kernels != nullptr && kernels->method.family == Method::Family::vector &&
      launch_summed_vectors(planner, {*kernels, described(part, {}, terms)}, slots))
    return;
  plan_matmul(planner, weights, product, terms);
  sum.plan(planner);
}

void plan_strided(Planner& planner, const StridedJob& job, const Bucket& bucket) {
  const MatmulKernels& kernels = kernels_of(planner, bucket);
  family_of(kernels.method.family).launch(planner, kernels, job);
}

}  // namespace kiln::ops
