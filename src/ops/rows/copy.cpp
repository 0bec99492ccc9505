#include "ops/rows/copy.hpp"

#include <numeric>

#include "kiln/layers.hpp"
#include "ops/rows/conversion.hpp"

namespace kiln {
namespace ops {
namespace {

double element_count(const Tensor& tensor) {
  return std::accumulate(tensor.sizes.begin(), tensor.sizes.end(), 1.0, std::multiplies<double>());
}

/// The two sides as the kernels take them, and the length of the runs that have no gap on either.
struct Sides {
  Tensor to, from;
  std::int64_t length;

  Sides(const Check& check, const Copy& copy) : to(with_longest_rows(copy.y)), from(with_longest_rows(copy.x)) {
    if (!is(to, Format::f8_e4m3)) as_raw_bits(check, to, from);  // its own kernel copies single bytes
    length = std::gcd(to.sizes[0], from.sizes[0]);
    if (length % block_length(to.type) != 0 || length % block_length(from.type) != 0) {
      check.fail("a gap between rows falls inside a block; copy " + describe(copy.x) + " to dense floats first");
    }
  }
};

}  // namespace

std::vector<jit::Problem> Copy::problems() const { return conversion_problems(y, x); }

void Copy::check() const {
  const Check check("copy");
  check.tensor("y", y, Types::all);
  check.tensor("x", x, Types::all);
  check_conversion(check, y, x);
  if (element_count(y) != element_count(x)) check.fail(describe(y) + " and " + describe(x) + " differ in size");
  if (is_empty(y)) return;
  const Sides sides(check, *this);
  (void)RowSpace(check, sides.to, sides.length);
}

void Copy::plan(Planner& planner) const {
  if (is_empty(y)) return;
  const Check check("copy");
  const auto [to, from, length] = Sides(check, *this);
  if (!is_quantized(to) && !is_quantized(from)) {
    std::array walks{Walk::in_order(to), Walk::in_order(from)};
    if (are_half_words(to, from)) walks[0].element = walks[1].element = view::Element::bits16;
    if (launch_generated(planner, walks, {})) return;
  }
  const RowSpace space(check, to, length);
  view::InterpreterArguments arguments{};
  arguments.y = space.in_order(to);
  arguments.x = space.in_order(from);
  convert(planner, space, to, from, arguments);
}

}  // namespace ops

void copy(const Device& device, const Tensor& y, const Tensor& x, Stream stream) {
  ops::run(device, ops::Copy{y, x}, stream);
}

}  // namespace kiln
