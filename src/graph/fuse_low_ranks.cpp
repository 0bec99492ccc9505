// A LoRA adds scale * B (A x) to a product W x. That term becomes a bias of the product, with a row for each token, so
// the product keeps all its other fusions. The terms of products of one x take two launches together.
#include <algorithm>

#include "graph/fuse.hpp"
#include "ops/matmul/low_rank.hpp"
#include "ops/matmul/product.hpp"
#include "ops/matmul/view_product.hpp"

namespace kiln::graph {
namespace {

using namespace ops;

/// The product that has written just this tensor, if it is nothing but a product of one matrix.
Rewriter::Found<Product> bare_product_of(const Rewriter& rewriter, const Tensor& y) {
  const auto product = rewriter.writer<Product>(y);
  const bool fits = product && product->persistent && product->parts.size() == 1 && !given(product->experts) &&
                    !given(product->parts[0].bias) && alike(product->parts[0].y, y);
  return fits ? product : Rewriter::Found<Product>{};
}

/// With the places of the steps that it stands for. B is a view once it has been read in the file's layout.
std::optional<std::pair<LowRank::Part, std::vector<int>>> second_half(const Rewriter& rewriter, const Tensor& term) {
  LowRank::Part part{.y = term};
  std::vector<int> places;
  Tensor unscaled = term;
  if (const auto scale = writer_of(rewriter, term, Function::scale); scale && scale->chain[0].b == 0) {
    part.scale = scale->chain[0].a;
    unscaled = scale->x;
    places.push_back(scale.place);
  }
  if (const auto product = bare_product_of(rewriter, unscaled)) {
    part.weights = product->parts[0].weights.tensor, part.x = product->x;
  } else if (const auto view = rewriter.writer<ViewProduct>(unscaled); view && alike(view->y, unscaled)) {
    part.weights = view->a, part.x = view->x;
  } else {
    return std::nullopt;
  }
  places.push_back(rewriter.place_of_writer(unscaled));
  return std::pair(part, places);
}

bool add_term(Rewriter& rewriter, int place, const Tensor& y, const Tensor& main_result, const Tensor& term) {
  const auto main = bare_product_of(rewriter, main_result);
  if (!main || !is_dense_f32(y) || term.sizes != y.sizes) return false;
  const auto half = second_half(rewriter, term);
  const auto first_half = half ? bare_product_of(rewriter, half->first.x) : Rewriter::Found<Product>{};
  if (!first_half || !alike(first_half->x, main->x) || !rewriter.merge(half->second, LowRank{{half->first}}))
    return false;
  Product merged = *main;
  merged.parts[0].y = y;
  merged.parts[0].bias = term;
  rewriter.merge({main.place, place}, merged);
  return true;
}

/// The model's own bias goes into the term.
bool add_bias(Rewriter& rewriter, int place, const Tensor& y, const Tensor& x, const Tensor& bias) {
  const auto main = rewriter.writer<Product>(x);
  if (!main || !alike(main->parts[0].y, x) || !is_dense_f32(y) || !rewriter.is_constant(bias)) return false;
  const auto term = rewriter.writer<LowRank>(main->parts[0].bias);
  if (!term || given(term->parts[0].bias) || !rewriter.has_sole_reader(term->parts[0].y)) return false;
  LowRank biased = *term;
  biased.parts[0].bias = bias;
  Product merged = *main;
  merged.parts[0].y = y;
  return Operation(biased).objection().empty() && rewriter.merge({main.place, place}, merged) &&
         rewriter.merge({term.place}, biased);
}

/// The first halves come together before the second ones can.
void join_siblings(Rewriter& rewriter) {
  int previous = -1;
  rewriter.for_each<LowRank>([&](const auto& second) {
    const auto first = rewriter.at<LowRank>(std::exchange(previous, second.place));
    if (!first) return;
    const auto earlier = rewriter.writer<Product>(first->parts[0].x),
               later = rewriter.writer<Product>(second->parts[0].x);
    if (!earlier || !later || !alike(earlier->x, later->x) || earlier->rounding != later->rounding) return;
    Product halves = *earlier;
    halves.parts.insert(halves.parts.end(), later->parts.begin(), later->parts.end());
    LowRank both = *first;
    both.parts.push_back(second->parts[0]);
    if (rewriter.merge({earlier.place, later.place}, halves))
      previous = rewriter.merge({first.place, second.place}, both).value_or(previous);
  });
}

}  // namespace

void fuse_low_ranks(Rewriter& rewriter) {
  for_each_binary(rewriter, Function::add, [&](int place, const Tensor& y, const Tensor& a, const Tensor& b) {
    return add_bias(rewriter, place, y, a, b) || add_term(rewriter, place, y, a, b);
  });
  join_siblings(rewriter);
}

}  // namespace kiln::graph
