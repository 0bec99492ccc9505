// The public product of repacked weights, and its checks.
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
    if (gate.shape.rows != shape.rows || gate.shape.columns != shape.columns || gate.shape.matrices != shape.matrices)
      refuse("the gate must have the weights' shape, ", shape.matrices, " x ", shape.rows, " x ", shape.columns);
    if (gate.shape.format != shape.format && product.residual != nullptr)
      refuse("a gate in another format than the weights allows no residual; add it afterwards");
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

}  // namespace

void matmul(const Weights& weights, const Matmul& product) {
  check(ops::problem_of(weights, product));
  if (product.tokens == 0) return;
  const Weights::State& state = Weights::State::of(weights);
  check(state, product);
  ops::Planner planner(*state.engine, product.stream);
  ops::plan_matmul(planner, weights, product);
}

Plan explain(const Device& device, const MatmulProblem& problem) {
  quant::check_shape(problem.weights);
  check(problem);
  const Profile& profile = device.profile();
  return jit::Engine::of(device)->explain(ops::ladder_for(ops::bucket_of(problem, profile), profile, problem.weights));
}

}  // namespace kiln
