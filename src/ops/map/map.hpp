#pragma once

#include <vector>

#include "kiln/layers.hpp"
#include "ops/row_space.hpp"

namespace kiln::ops {

/// Runs the fastest element-wise kernel that takes these operands. Fills in the arguments' steps and chunks.
void launch_elementwise(const Device& device, const RowSpace& space, view::ElementwiseArguments& arguments,
                        const std::vector<Step>& steps, Stream stream);

}  // namespace kiln::ops
