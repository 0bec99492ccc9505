#pragma once

#include "jit/warm_plan.hpp"
#include "kiln/warm.hpp"

namespace kiln::api {

/// The ladders that a request names. Its records are read now; built-in operations are planned for each GPU.
jit::Catalogue catalogue_of(const WarmRequest& request, bool of_any_architecture = false);

}  // namespace kiln::api
