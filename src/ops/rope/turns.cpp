#include "ops/rope/turns.hpp"

#include "ops/check.hpp"
#include "ops/planner.hpp"
#include "ops/rope/angles.hpp"
#include "rope/turns.cuh"

namespace kiln::ops {

void Turns::check() const {
  const Check check("rope");
  const auto [size, tokens, outer2, outer3] = y.sizes;
  if (!is_dense_f32(y) || outer2 * outer3 != 1 || size % 8 != 0 || size / 8 > gpu::view::kMostTurnThreads)
    check.fail("a table of turns is dense f32, and its heads are multiples of 8 up to 2048");
  if (rope.neox || rope.offset != 0 || rope.dimensions < 8 || rope.dimensions % 8 != 0)
    check.fail("a table of turns is for neighbours, from the first on and in multiples of 8");
  Rope whole = rope;
  const Tensor heads = reshaped(y, {size, 1, tokens, 1});
  whole.parts = {{heads, heads}};
  whole.check();
}

void Turns::plan(Planner& planner) const {
  if (is_empty(y)) return;
  gpu::view::RopeArguments arguments = angles_of(rope, rope.dimensions);
  arguments.tokens = gpu::view::Radix::of(y.sizes[1]);
  planner.launch(gpu::view::kTurns, {.grid = Dim3(y.sizes[1]), .block = Dim3(y.sizes[0] / 8)}, arguments, y.data,
                 int{rope.dimensions});
}

}  // namespace kiln::ops
