#include "ops/rope/hadamard.hpp"

#include <numeric>

#include "ops/check.hpp"

namespace kiln::ops {
namespace {

/// Heads that do not rotate, and are long enough for a warp.
Rope as_rope(const Hadamard& hadamard) {
  constexpr std::int64_t warp_columns = 256;
  const std::int64_t elements = elements_of(hadamard.x);
  const std::int64_t length = std::max<std::int64_t>(hadamard.side, std::gcd(elements, warp_columns));
  const Sizes heads{length, elements / length, 1, 1};
  Rope rope;
  rope.parts = {{.y = reshaped(hadamard.y, heads), .x = reshaped(hadamard.x, heads), .rotate = false}};
  rope.hadamard[0] = hadamard.side;
  return rope;
}

}  // namespace

void Hadamard::check() const {
  const Check check("hadamard");
  check.tensor("x", x, Types::floats);
  check.shape("y", y, x.sizes);
  if (!is_dense(y) || !is_dense(x) || side < 1 || x.sizes[0] % side != 0)
    check.fail("y and x must be dense, with rows that the matrix's side divides");
  as_rope(*this).check();
}

void Hadamard::plan(Planner& planner) const { as_rope(*this).plan(planner); }

}  // namespace kiln::ops
