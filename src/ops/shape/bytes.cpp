#include "ops/shape/bytes.hpp"

#include "ops/strided.hpp"
#include "shape/bytes.cuh"

namespace kiln::ops {

void CopyBytes::check() const {
  const Check check("copy_bytes");
  check.shape("x", x, y.sizes);
  (void)check.count("bytes", {y.sizes[0], y.sizes[1], y.sizes[2], y.sizes[3]});
}

void CopyBytes::plan(Planner& planner) const {
  launch_elements(planner, view::kCopyBytes, y, view::BytesArguments{{}, strided(x)});
}

}  // namespace kiln::ops
