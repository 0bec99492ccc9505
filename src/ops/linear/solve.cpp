#include "ops/linear/solve.hpp"

#include "linear/solve.cuh"
#include "ops/strided.hpp"

namespace kiln::ops {

using view::SolveArguments;

void SolveTriangular::check() const {
  const Check check("solve");
  check_result(check, y, Types::f32);
  check.tensor("a", a, Types::f32);
  check.tensor("b", b, Types::f32);
  check.shape("a", a, {y.sizes[1], y.sizes[1], y.sizes[2], y.sizes[3]});
  check.shape("b", b, y.sizes);
  (void)check.count("columns", {y.sizes[0], y.sizes[2], y.sizes[3]});
}

void SolveTriangular::plan(Planner& planner) const {
  if (is_empty(y)) return;
  const auto blocks = gpu::ceil_div<std::int64_t>(y.sizes[0], SolveArguments::kSide);
  planner.launch(
      view::kSolve, {.grid = Dim3(blocks * y.sizes[2] * y.sizes[3]), .block = {gpu::kWarpSize, SolveArguments::kWarps}},
      SolveArguments{strided(y), strided(a), strided(b), {view::Radix::of(blocks), view::Radix::of(y.sizes[2])}});
}

}  // namespace kiln::ops
