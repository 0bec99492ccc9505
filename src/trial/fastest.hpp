#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "jit/engine.hpp"

namespace kiln::trial {

/// Device::fastest.
Kernel fastest(jit::Engine& engine, const std::vector<Candidate>& candidates, std::string_view problem, Stream stream,
               const std::function<void(const Kernel&)>& launch);

}  // namespace kiln::trial
