#include "ops/matmul/view_product.hpp"

#include "ops/check.hpp"
#include "ops/matmul/launch.hpp"
#include "ops/matmul/plan.hpp"

namespace kiln {
namespace ops {

void ViewProduct::check() const {
  const Check check("matmul");
  check.tensor("y", y, Types::f32);
  check.tensor("a", a, Types::formats);
  check.tensor("x", x, Types::f32);
  check.shape("x", x, {a.sizes[0], x.sizes[1], x.sizes[2], x.sizes[3]});
  check.repeats("a", a, {a.sizes[0], a.sizes[1], x.sizes[2], x.sizes[3]});
  check.shape("y", y, {a.sizes[1], x.sizes[1], x.sizes[2], x.sizes[3]});
  if (!is_empty(y)) (void)check.count("vectors", {x.sizes[1], x.sizes[2], x.sizes[3]});
}

void ViewProduct::plan(Planner& planner) const {
  if (is_empty(y)) return;
  plan_strided(planner, {y, a, x},
               bucket_of(std::get<Format>(a.type), strided_shape(a, x), planner.profile(), rounding));
}

std::vector<jit::Problem> ViewProduct::problems() const {
  return {problem_of({.format = std::get<Format>(a.type), .strided = true}, {})};
}

}  // namespace ops

void matmul(const Device& device, const Tensor& y, const Tensor& a, const Tensor& x, Stream stream) {
  ops::run(device, ops::ViewProduct{y, a, x}, stream);
}

}  // namespace kiln
