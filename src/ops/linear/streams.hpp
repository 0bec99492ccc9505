// Hyper-connections, as DeepSeek V4 has them. Streams are f32 [column, stream, token].
#pragma once

#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// y[column, token] = scale * the weighted sum of the streams of x.
struct MergeStreams {
  static constexpr std::string_view family = "linear";

  Tensor y{}, x{};
  Tensor weights{};  ///< [stream, token]; or if gated, one for each element of x, whose sigmoid is taken
  float scale = 1;
  bool gated = false;

  [[nodiscard]] static std::string name() { return "merge_streams"; }
  void list(Operands& operands) const { operands.apart(y, {&x, &weights}); }
  void check() const;
  void plan(Planner& planner) const;
};

/// Each stream of y is x times its gain, plus a mixture of the old streams.
struct SpreadToStreams {
  static constexpr std::string_view family = "linear";

  Tensor y{}, x{}, streams{};
  Tensor gains{};   ///< [stream, token]
  Tensor mixing{};  ///< [to, from, token]. Without it, each stream keeps to itself

  [[nodiscard]] static std::string name() { return "spread_to_streams"; }
  void list(Operands& operands) const { operands.apart(y, {&x, &streams, &gains, &mixing}); }
  void check() const;
  void plan(Planner& planner) const;
};

/// y[4, 4, token] starts as the softmax of each row of logits * scale + bias, plus epsilon. Then its columns and its
/// rows are in turn divided by their sums plus epsilon, the columns `rounds` times.
struct BalanceMixing {
  static constexpr std::string_view family = "linear";

  Tensor y{}, logits{}, scale{}, bias{};
  float epsilon = 0;
  int rounds = 1;

  [[nodiscard]] static std::string name() { return "balance_mixing"; }
  void list(Operands& operands) const { operands.apart(y, {&logits, &scale, &bias}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
