// Tensors for the kernels that find elements by their coordinates.
#pragma once

#include "ops/check.hpp"
#include "ops/planner.hpp"
#include "ops/row_space.hpp"
#include "tile/strided.cuh"

namespace kiln::ops {

/// One that is left out has no columns.
[[nodiscard]] view::Strided strided(const Tensor& tensor);
[[nodiscard]] view::RowNumbering numbering_of(const Tensor& tensor);

/// Checks a result's type, and that its rows and their chunks can be counted.
void check_result(const Check& check, const Tensor& y, Types types = Types::floats);

/// For a kernel that makes its result by make_elements(). Fills in `arguments.result`.
template <class Arguments>
void launch_elements(Planner& planner, const view::GeneralKernel& kernel, const Tensor& y, Arguments arguments) {
  if (is_empty(y)) return;
  arguments.result = {.y = strided(y), .chunks = {}, .rows = numbering_of(y)};
  const Launch launch = RowSpace(Check(kernel.name), y).in_chunks(arguments.result.chunks, view::Spread::kEach);
  planner.launch(kernel, launch, arguments);
}

}  // namespace kiln::ops
