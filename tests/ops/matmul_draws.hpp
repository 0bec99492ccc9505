// Random GPUs and products for the planner's property tests.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include "jit/gate.hpp"
#include "ops/matmul/plan.hpp"
#include "platform/text.hpp"
#include "target/gpus.hpp"

namespace kiln::test {

struct MatmulDraw {
  Profile profile;
  MatmulProblem problem;
  Precision precision = Precision::int8;
  bool too_wide_for_f16 = false;

  [[nodiscard]] ops::Bucket bucket() const {
    ops::Bucket result = ops::bucket_of(problem, profile);
    result.too_wide_for_f16 = too_wide_for_f16;
    return result;
  }
  [[nodiscard]] jit::Ladder ladder() const { return ops::ladder_for(bucket(), profile, problem.weights); }
  [[nodiscard]] bool passes(const jit::Rung& rung) const { return !jit::gate(rung, profile, precision); }

  [[nodiscard]] std::string text() const {
    const WeightsShape& shape = problem.weights;
    return text::cat("sm_", profile.capability, profile.tensor_cores ? "" : " without tensor cores", ", smpbo ",
                     profile.smpbo, ", ", profile.multiprocessors, " SMs, driver ", profile.driver_version, ", ",
                     name(precision), ": ", name(shape.format), ' ', shape.matrices, " x ", shape.rows, " x ",
                     shape.columns, ", ", problem.tokens, " tokens, ", problem.experts_used, " experts",
                     problem.gated ? ", gated" : "", too_wide_for_f16 ? ", too wide" : "");
  }
};

class MatmulDraws {
 public:
  explicit MatmulDraws(unsigned seed) : random_(seed) {}

  MatmulDraw next() { return {profile(), problem(), static_cast<Precision>(below(3)), below(8) == 0}; }

 private:
  int below(std::size_t bound) { return static_cast<int>(random_() % bound); }

  /// Every order of magnitude is as likely, and the two ends come often.
  std::int64_t up_to(std::int64_t most) {
    const double share = std::clamp((below(1200) - 100) / 1000.0, 0.0, 1.0);
    return std::llround(std::pow(static_cast<double>(most), share));
  }

  Profile profile() {
    const auto known = target::architectures();
    const int hopper_or_any = below(4) == 0 ? 90 : known[below(known.size())].capability;
    Profile gpu = target::profile_of(*target::find_architecture(hopper_or_any));
    if (below(16) == 0) gpu.capability = 130;  // newer than the table
    if (below(2) == 0) gpu.smpbo = below(2) == 0 ? below(228) << 10 : below(227 << 10);
    if (below(16) == 0) gpu.smpbo = 0;
    if (below(4) != 0) gpu.multiprocessors = static_cast<int>(up_to(512));
    if (gpu.capability == 75) gpu.tensor_cores = below(2) == 0;
    if (gpu.capability <= 90 && below(8) == 0) gpu.driver_version = 11080;
    return gpu;
  }

  MatmulProblem problem() {
    const Format format = formats()[below(formats().size())];
    const int block = block_length(format);
    MatmulProblem product{.weights = {format, up_to(1 << 22), up_to((1 << 20) / block) * block}};
    product.gated = below(3) == 0;
    if (below(3) == 0) {
      product.weights.matrices = 1 + up_to(2047);
      product.experts_used = static_cast<int>(up_to(std::min<std::int64_t>(product.weights.matrices, 256)));
    }
    product.tokens = up_to(below(4) == 0 ? (1 << 24) / std::max(product.experts_used, 1) : 512);
    return product;
  }

  std::mt19937 random_;
};

}  // namespace kiln::test
