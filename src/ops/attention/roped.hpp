#pragma once

#include "ops/attention/attention.hpp"
#include "ops/rope/rope.hpp"

namespace kiln::ops {

/// The rope of the NeoX kind for one token of each sequence, with its norms and its stores, and the attention that
/// follows it. A token's slot must not be among the keys of another sequence.
struct RopedAttention {
  /// Its parts are the query, the key and the value. The query's y is only room for where the two run apart.
  Rope rope{};
  Tensor turns{};  ///< from Turns, of just the columns that turn

  /// The addresses of its q, k and v are not read. They are those of the parts' y, and for k and v so many cells on.
  FlashAttention attention{};
  std::int64_t first_cell = 0;

  [[nodiscard]] std::string name() const { return rope.name() + "+attention"; }
  void list(Operands& operands) const;
  void check() const;
  void plan(Planner& planner) const;
  [[nodiscard]] std::vector<jit::Problem> problems() const;

  /// With its addresses.
  [[nodiscard]] FlashAttention whole_attention() const;
};

}  // namespace kiln::ops
