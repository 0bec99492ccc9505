// The emitter: it prints chains and index maps as the few lines that configure a kernel. The loops are the files of
// kernels-src. It also writes them into records, and reads them back.
#pragma once

#include <compare>
#include <span>
#include <string>
#include <vector>

#include "jit/ladder.hpp"
#include "map/arguments.cuh"
#include "ops/map/chain.hpp"

namespace kiln::ops {

/// What of a chain is compiled in. Its operands' addresses and its numbers are launch arguments.
struct Expression {
  std::vector<Function> functions{};

  static Expression of(std::span<const ChainStep> chain);

  [[nodiscard]] int operands() const;
  [[nodiscard]] std::string source() const;       ///< such as "Chain<Function::silu, Function::multiply>"
  [[nodiscard]] std::string description() const;  ///< such as "silu, multiply"

  /// A problem may have several expressions, each under its own label.
  void record(jit::Problem& problem, std::string_view label) const;
  static Expression recorded(const jit::Problem& problem, std::string_view label);

  auto operator<=>(const Expression&) const = default;
};

[[nodiscard]] std::vector<gpu::view::Numbers> numbers_of(std::span<const ChainStep> chain);

/// The key of a generated element-wise kernel.
struct MapKey {
  /// The limits of one kernel, which keep its arguments within CUDA's 4 KiB.
  static constexpr int most_steps = 64, most_operands = 24, most_dimensions = 8;

  /// The shared memory of a block that takes a box. Six such blocks keep a multiprocessor's memory busy.
  static int box_bytes(const Profile& profile);

  Expression expression{};
  gpu::view::MapShape shape{};
  std::vector<gpu::view::MapView> views{};  ///< y, x, then the operands

  [[nodiscard]] jit::Ladder ladder(const Profile& profile) const;
  static MapKey recorded(const jit::Problem& problem);

  bool operator<(const MapKey& other) const;
};

/// A generated kernel, above a rung without kernels that stands for the general ones.
[[nodiscard]] jit::Ladder generated_ladder(const std::string& subject, Candidate kernel, jit::Problem problem);
[[nodiscard]] inline bool is_generated(const jit::Choice& choice) { return choice.plan.index == 0; }

}  // namespace kiln::ops
