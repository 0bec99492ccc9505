#pragma once

#include <string>
#include <vector>

#include "ops/operation.hpp"

namespace kiln::ops {

/// y[key, token, 0, sequence] = mask + the sum over the heads of weight * relu(q . k). Tensor cores round q and k to
/// f16.
struct Indexer {
  Tensor y{};
  Tensor q{};        ///< f32 [up to 128, up to 64 heads, token, sequence]
  Tensor k{};        ///< of any format, [element, 1, key, sequence]
  Tensor weights{};  ///< f32 [head, token, 1, sequence]
  Tensor mask{};     ///< f16 [key, token, 1, sequence], whose sequences repeat

  [[nodiscard]] static std::string name() { return "indexer"; }
  void list(Operands& operands) const { operands.apart(y, {&q, &k, &weights, &mask}); }
  [[nodiscard]] std::vector<jit::Problem> problems() const;
  void check() const;
  void plan(Planner& planner) const;
};

[[nodiscard]] jit::Problem indexer_problem(Format keys);
[[nodiscard]] jit::Ladder indexer_ladder(const Profile& profile, Format keys);

}  // namespace kiln::ops
