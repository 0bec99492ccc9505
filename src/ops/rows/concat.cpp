#include "ops/rows/concat.hpp"

#include <array>

#include "ops/check.hpp"
#include "ops/rows/copy.hpp"

namespace kiln::ops {
namespace {

std::array<Copy, 2> copies_of(const Concat& concat) {
  const auto& [y, first, second, dimension] = concat;
  const std::int64_t seam = first.sizes.at(dimension);
  return {Copy{sliced(y, dimension, 0, seam), first},
          Copy{sliced(y, dimension, seam, y.sizes.at(dimension) - seam), second}};
}

}  // namespace

void Concat::check() const {
  const Check check("concat");
  if (dimension < 0 || dimension > 3) check.fail("the dimension must be from 0 to 3");
  if (first.type != y.type || second.type != y.type) check.fail("its tensors must have one type");
  for (const Copy& copy : copies_of(*this)) {
    check.shape("a part", copy.x, copy.y.sizes);
    copy.check();
  }
}

void Concat::plan(Planner& planner) const {
  for (const Copy& copy : copies_of(*this)) copy.plan(planner);
}

}  // namespace kiln::ops
