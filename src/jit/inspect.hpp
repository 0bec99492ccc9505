#pragma once

#include <string>
#include <vector>

#include "cuda/nvrtc.hpp"
#include "jit/code.hpp"
#include "jit/request.hpp"

namespace kiln::jit {

struct Inspection {
  std::vector<KernelInfo> kernels{};
  std::string fault{};  ///< why the code must not be used, and what to do; empty if it may
};

/// Finds the request's kernels in what NVRTC has made, and checks them. `pdl` says that it was compiled for PDL.
Inspection inspect(const Request& request, const cuda::Compilation& output, bool pdl);

}  // namespace kiln::jit
