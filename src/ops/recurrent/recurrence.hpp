#pragma once

#include <string>

#include "ops/recurrent/states.hpp"
#include "recurrent/arguments.cuh"

namespace kiln::ops {

using gpu::view::Update;

/// A matrix of state for each head, which each token decays, adds to and reads; gpu::view::Update has the formulas. All
/// tensors are f32 [channel, head, token, sequence]. In all but y and v, the sequences may be of size 1, and so may the
/// tokens of all but q and k.
struct Recurrence {
  static constexpr std::string_view family = "recurrent";

  Update update = Update::delta;
  Tensor y{}, v{};
  Tensor q{}, k{};              ///< up to 256 channels; they may have fewer heads than v
  Tensor gate{};                ///< one channel, or k's
  Tensor rate{};                ///< one channel; for delta and mamba
  Tensor first{}, second{};     ///< k's channels; for RWKV
  Tensor rate_bias{}, skip{};   ///< one number a head; for mamba, and optional
  States states{};              ///< [head][v's channel][k's channel]
  bool keys_outermost = false;  ///< a state is [head][k's channel][v's channel] instead
  float scale = 1;              ///< of what is read from the state

  [[nodiscard]] std::string name() const;
  void list(Operands& operands) const;
  void check() const;
  void plan(Planner& planner) const;
};

/// What the kernels are told of some of the tokens, but for the states.
[[nodiscard]] gpu::view::RecurrenceArguments arguments_of(const Recurrence& recurrence, std::int64_t first_token,
                                                          std::int64_t tokens);

/// The same states, for a kernel that goes on where another has left them in this snapshot.
[[nodiscard]] gpu::view::StateArguments resumed(gpu::view::StateArguments states, int snapshot);

}  // namespace kiln::ops
