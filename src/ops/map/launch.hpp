// How chains become launches, for the operations that have one.
#pragma once

#include <span>

#include "map/interpreter.cuh"
#include "ops/map/index_map.hpp"
#include "ops/planner.hpp"
#include "ops/row_space.hpp"

namespace kiln::ops {

using Steps = std::span<const ChainStep>;

/// Checks the functions, and that each has an operand if it takes one.
void check_steps(const Check& check, Steps steps);

/// Launches a generated kernel for y, x and the operands. False, with nothing launched, if none can be had.
[[nodiscard]] bool launch_generated(Planner& planner, std::span<const Walk> walks, Steps steps);

/// One launch of a general kernel, on the operands that `arguments` has. Fills in the steps and the chunks.
void launch_interpreter(Planner& planner, const RowSpace& space, view::InterpreterArguments& arguments, Steps steps);

/// The length of the longest parts of y's rows within which no input starts again.
[[nodiscard]] std::int64_t common_length(const Tensor& y, const Tensor& x, Steps steps);

/// y = steps(x), in as many launches as the chain takes. Between those, the values lie in `spare`, which is dense f32
/// of y's shape and may be x. Without it they lie in scratch memory.
void launch_chain(Planner& planner, const Tensor& y, const Tensor& x, Steps steps, const Tensor& spare = {});

/// Dense f32 of a tensor's shape.
[[nodiscard]] Tensor spare_like(const Tensor& tensor, Scratch& scratch);

}  // namespace kiln::ops
