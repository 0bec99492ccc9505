#pragma once

#include <string>
#include <vector>

#include "ops/experts/combine.hpp"
#include "ops/matmul/rounding.hpp"
#include "ops/reduce/norm.hpp"

namespace kiln::ops {

struct MatmulKernels;

/// Products of constant weights with one x, each followed by its bias, the gate, the epilogue and the residual. Only a
/// single part may have the last three, or experts. A part with none of these may have turns and cells.
struct Product {
  struct Part {
    Tensor y{};
    Matrix weights{};
    Tensor bias{};   ///< a row for each matrix, or for one that lies repacked, a row for each token
    Tensor turns{};  ///< from Turns: the rows are heads, whose size is a power of two, and turn by these
    Tensor cells{};  ///< i64 [token]: y is an f16 cache, and each token's results go to that row of it
  };

  /// x stands for `values` times the activation of `gate`, and need not be written. Both have x's shape.
  struct GatedX {
    Tensor values{}, gate{};
    Activation activation = Activation::silu;
  };

  std::vector<Part> parts{};
  Tensor x{};
  Matrix gate{};
  Tensor gate_bias{};
  Activation activation = Activation::silu;
  Chain epilogue{};  ///< a few steps without operands, and not beside a residual
  Tensor residual{};
  Norm norm{};       ///< optional: a weighted RMS norm. x stands for its y, and need not be written
  GatedX gated_x{};  ///< optional, for a single part that lies repacked and has no norm or gate
  Tensor experts{};  ///< dense i32 [slot, token]; -1 gives zeros
  Rounding rounding = Rounding::any;
  bool persistent = true;       ///< the weights lie repacked; otherwise copies are repacked at each run
  std::size_t room = 30 << 20;  ///< for those copies; with their bookkeeping, Scratch::usual_weights_room
  bool owns_x = false;          ///< nothing else reads x, so the step before may leave it packed

  [[nodiscard]] std::string name() const;
  void list(Operands& operands) const;
  void check() const;
  void plan(Planner& planner) const;
  [[nodiscard]] std::vector<jit::Problem> problems() const;

  /// Those that take it whole in one launch, if it is one matrix that lies repacked, with no gate or norm.
  [[nodiscard]] const MatmulKernels* sole_kernels(Planner& planner) const;
};

/// A product of experts with the sum that reads it. The product's y is only room for where the two run apart.
struct SummedExperts {
  Product product{};
  CombineExperts sum{};  ///< its x and its experts are the product's, and are not read

  [[nodiscard]] std::string name() const;
  void list(Operands& operands) const;
  void check() const;
  void plan(Planner& planner) const;
  [[nodiscard]] std::vector<jit::Problem> problems() const;

 private:
  [[nodiscard]] CombineExperts whole_sum() const;
};

}  // namespace kiln::ops
