#pragma once

#include <vector>

#include "jit/ladder.hpp"
#include "measure/gpu.hpp"

namespace kiln::measure {

enum class Tool { read, fill, reference, compare };

Kernel kernel(const Gpu& gpu, Tool tool);

/// What a warm-up must build for measuring to need no compiler.
std::vector<jit::Ladder> ladders();

}  // namespace kiln::measure
