#include "ops/shape/band.hpp"

#include "ops/strided.hpp"
#include "shape/band.cuh"

namespace kiln::ops {

void Band::check() const {
  const Check check("band");
  check_result(check, y);
  check.tensor("x", x, Types::floats);
  check.shape("x", x, {y.sizes[0], x.sizes[1] == 1 ? 1 : y.sizes[1], y.sizes[2], y.sizes[3]});
}

void Band::plan(Planner& planner) const {
  launch_elements(planner, view::kBand, y, view::BandArguments{{}, strided(x), lowest, highest});
}

}  // namespace kiln::ops
