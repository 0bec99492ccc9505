// The public product: checks, the choice of a ladder, and the kernels that were loaded for it.
#include "kiln/matmul.hpp"

#include <algorithm>
#include <limits>

#include "formats/weights.hpp"
#include "ops/matmul/launch.hpp"
#include "ops/matmul/plan.hpp"
#include "platform/text.hpp"

namespace kiln {
namespace {

using std::int64_t;
using text::cat;

struct LoadedMatmuls {
  explicit LoadedMatmuls(jit::Engine& /*engine*/) {}
  jit::LazyMap<ops::Bucket, ops::MatmulKernels> by_bucket;
};

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Error(ErrorCode::invalid_argument, cat("matmul: ", parts...));
}

void check(const MatmulProblem& problem) {
  if (problem.experts_used < 0 || problem.experts_used > ops::most_experts_used) {
    refuse("a token may use up to ", ops::most_experts_used, " experts, not ", problem.experts_used);
  }
  if (const int64_t most = ops::most_product_slots / std::max(problem.experts_used, 1);
      problem.tokens < 0 || problem.tokens > most) {
    refuse("a product may have 0 to ", most, " tokens, not ", problem.tokens);
  }
  if (problem.weights.matrices > 1 && problem.experts_used == 0) {
    refuse("these weights hold ", problem.weights.matrices,
           " matrices; say which each token takes with `experts` and `experts_used`");
  }
}

/// The floats that `count` rows cover.
struct Range {
  std::uintptr_t begin, end;

  Range(const float* first, int64_t count, int64_t stride, int64_t length, std::string_view name) {
    if (first == nullptr || reinterpret_cast<std::uintptr_t>(first) % sizeof(float) != 0) {
      refuse(name, " must point to floats on the device, aligned to 4 bytes");
    }
    if (stride != 0 && (stride < length || stride > std::numeric_limits<int>::max())) {
      refuse(name, "'s stride of ", stride, " must be from its row's length, ", length, ", up to 2^31 - 1");
    }
    begin = reinterpret_cast<std::uintptr_t>(first);
    end = begin + ((count - 1) * (stride != 0 ? stride : length) + length) * sizeof(float);
  }
};

void check(const Weights::State& weights, const Matmul& product) {
  weights.check_exists();
  const WeightsShape& shape = weights.shape;
  if ((product.experts != nullptr) != (product.experts_used > 0))
    refuse("`experts` and `experts_used` must be set together");
  if (product.x_per_expert && product.experts == nullptr) refuse("`x_per_expert` needs `experts`");
  if (product.gate_bias != nullptr && product.gate == nullptr) refuse("`gate_bias` needs a `gate`");
  if (product.activation < Activation::silu || product.activation > Activation::swiglu_oai) {
    refuse("there is no activation ", static_cast<int>(product.activation));
  }
  if (product.gate != nullptr) {
    const auto& gate = Weights::State::of(*product.gate);
    gate.check_exists();
    if (gate.engine != weights.engine) refuse("the gate must be on the same device as the weights");
    if (gate.shape.format != shape.format || gate.shape.rows != shape.rows || gate.shape.columns != shape.columns ||
        gate.shape.matrices != shape.matrices) {
      refuse("the gate must have the weights' format and shape, ", name(shape.format), " ", shape.matrices, " x ",
             shape.rows, " x ", shape.columns);
    }
  }
  const int64_t slots = product.tokens * std::max(product.experts_used, 1);
  const Range x(product.x, product.x_per_expert ? slots : product.tokens, product.x_stride, shape.columns, "x");
  const Range y(product.y, slots, product.y_stride, shape.rows, "y");
  // Rows of one stride may take turns in a buffer. Anything else that overlaps is overwritten while it is read.
  const auto pitch = static_cast<std::uintptr_t>(product.x_stride) * sizeof(float);
  const std::uintptr_t lead = pitch == 0 ? 0 : (y.begin % pitch + pitch - x.begin % pitch) % pitch / sizeof(float);
  const bool take_turns = product.x_stride == product.y_stride && static_cast<int64_t>(lead) >= shape.columns &&
                          static_cast<int64_t>(lead) + shape.rows <= product.x_stride;
  if (x.begin < y.end && y.begin < x.end && !take_turns) refuse("y overlaps x; give y memory of its own");
}

/// Null if the product is empty.
const ops::MatmulKernels* checked_kernels(const Weights& weights, const Matmul& product, ops::Rounding rounding) {
  const MatmulProblem problem = ops::problem_of(weights, product);
  check(problem);
  if (product.tokens == 0) return nullptr;
  const auto& state = Weights::State::of(weights);
  check(state, product);

  jit::Engine& engine = *state.engine;
  ops::Bucket bucket = ops::bucket_of(problem, engine.profile());
  bucket.rounding = rounding;
  // The tiles need a pass that packs x, which takes longer than the whole product of a router.
  if (rounding == ops::Rounding::none && bucket.format == Format::f32 && !bucket.experts &&
      problem.tokens <= ops::most_exact_stream_tokens) {
    bucket.size = std::min(bucket.size, ops::Bucket::Size::few);
  }
  bucket.too_wide_for_f16 =
      state.too_wide_for_f16 || (product.gate != nullptr && Weights::State::of(*product.gate).too_wide_for_f16);
  const auto load = [&] {
    jit::Choice choice = engine.select(ops::ladder_for(bucket, engine.profile(), state.shape));
    return ops::MatmulKernels(engine, ops::methods_for(bucket, engine.profile()).at(choice.plan.index),
                              quant::info_of(bucket.format), std::move(choice.kernels));
  };
  return &engine.extension<LoadedMatmuls>().by_bucket.get(bucket, load);
}

}  // namespace

void ops::matmul(const Weights& weights, const Matmul& product, const MatmulTerms& terms) {
  if (const auto* kernels = checked_kernels(weights, product, terms.rounding))
    kernels->run(weights, product, terms.skips);
}

void matmul(const Weights& weights, const Matmul& product) { ops::matmul(weights, product, {}); }

bool ops::matmul_group(std::span<const GroupPart> parts, const InputNorm& norm) {
  std::vector<const MatmulKernels*> kernels;
  for (const auto& [weights, product] : parts) {
    if (product.tokens != 1 || product.experts != nullptr) return false;
    kernels.push_back(checked_kernels(*weights, product, Rounding::any));
    if (kernels.back()->method().family != Method::Family::vector) return false;
  }
  for (std::size_t first = 0, end = 1; first < parts.size(); first = end++) {
    while (end < parts.size() && end - first < gpu::VectorProducts::kMost && kernels[end] == kernels[first]) ++end;
    kernels[first]->run(parts.subspan(first, end - first), norm);
  }
  return true;
}

Plan explain(const Device& device, const MatmulProblem& problem) {
  quant::check_shape(problem.weights);
  check(problem);
  const Profile& profile = device.profile();
  return jit::Engine::of(device)->explain(ops::ladder_for(ops::bucket_of(problem, profile), profile, problem.weights));
}

}  // namespace kiln
