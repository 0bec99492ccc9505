#pragma once

#include "ops/operation.hpp"
#include "recurrent/states.cuh"

namespace kiln::ops {

class Check;

/// Where a recurrence finds each sequence's state, and where it leaves it. All are f32, with a dense row for a state.
struct States {
  /// The operation's result may lie in one value with `last` or `spare`, if it is in this group too.
  static constexpr unsigned beside_result = Operands::first_sharing_group;

  Tensor table{};  ///< [state, row]
  Tensor rows{};   ///< optional, dense i32: the row of each sequence. Without it, the rows are the sequences
  Tensor
      last{};  ///< [state, sequence, snapshot]. Snapshot s is the state s tokens before the end, if there are as many
  Tensor spare{};  ///< [state, sequence]. With `rows`, several sequences need it if `last` lies in the table

  void list(Operands& operands) const;
  void check(const Check& check, std::int64_t size, std::int64_t sequences) const;

  /// Launches what must come before the recurrence.
  [[nodiscard]] gpu::view::StateArguments plan(Planner& planner) const;

  /// Whether every state starts at a multiple of 16 bytes.
  [[nodiscard]] bool are_aligned() const;
};

}  // namespace kiln::ops
