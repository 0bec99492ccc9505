#include "ops/shape/sleep.hpp"

#include "ops/check.hpp"
#include "ops/planner.hpp"
#include "shape/sleep.cuh"

namespace kiln::ops {

void Sleep::check() const {
  if (microseconds < 0) Check("sleep").fail("the time must not be negative");
}

void Sleep::plan(Planner& planner) const {
  planner.launch(gpu::view::kSleep, {.grid = 1, .block = 1}, gpu::u64{1000} * microseconds);
}

}  // namespace kiln::ops
