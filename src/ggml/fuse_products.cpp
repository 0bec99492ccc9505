// What a product does to its results: bias, gate and residual, in that order. Then the norm before it.
#include <algorithm>

#include "ggml/fuse.hpp"

namespace kiln::ggml {
namespace {

using step::Product;

/// The single product that wrote just these elements.
Rewriter::Found<Product> product_of(const Rewriter& rewriter, const Operand& operand) {
  const auto product = rewriter.writer<Product>(operand);
  const bool fits = product && product->parts.size() == 1 && same_elements(product->parts[0].y, operand);
  return fits ? product : Rewriter::Found<Product>{};
}

/// The same, with its results in y instead.
Product into(Product product, const Operand& y) {
  product.parts[0].y = y.reshaped(product.parts[0].y.sizes);
  return product;
}

bool add_bias(Rewriter& rewriter, int place, const Operand& y, const Operand& x, const Operand& bias,
              const Operand& experts) {
  const auto product = product_of(rewriter, x);
  if (!product || product->parts[0].bias || product->gate || product->residual) return false;
  const Sizes& weights = product->parts[0].weights.sizes;
  if (!is_dense_f32(y) || !is_dense_f32(bias) || bias.sizes != Sizes{weights[1], weights[2], 1, 1} ||
      x.sizes[0] != weights[1] || !alike(product->experts, experts)) {
    return false;
  }
  Product merged = into(*product, y);
  merged.parts[0].bias = bias;
  return rewriter.merge({product.place, place}, merged).has_value();
}

void fuse_biases(Rewriter& rewriter) {
  for_each_binary(rewriter, Op::add, [&](int place, const Operand& y, const Operand& x, const Operand& bias) {
    // The residual of one token has the shape of a bias.
    return rewriter.kind_of(bias) == Value::Kind::lasting && add_bias(rewriter, place, y, x, bias, {});
  });
  rewriter.for_each<step::AddRows>([&](const auto& found) {
    const step::AddRows add = *found;
    add_bias(rewriter, found.place, add.y, add.x, add.table, add.rows);
  });
}

std::optional<Activation> activation_of(const std::vector<step::Elementwise::Stage>& stages) {
  constexpr float oai_slope = 1.702F, oai_limit = 7;
  if (stages.size() == 1 && stages[0].op == Op::swiglu_oai && stages[0].a == oai_slope && stages[0].b == oai_limit) {
    return Activation::swiglu_oai;
  }
  if (stages.size() != 2 || stages[1].op != Op::multiply) return std::nullopt;
  if (stages[0].op == Op::silu) return Activation::silu;
  if (stages[0].op == Op::gelu) return Activation::gelu;
  if (stages[0].op == Op::relu) return Activation::relu;
  return std::nullopt;
}

void fuse_gates(Rewriter& rewriter) {
  rewriter.for_each<step::Elementwise>([&](const auto& glu) {
    const auto activation = activation_of(glu->stages);
    if (!activation || !is_dense_f32(glu->y) || glu->x.sizes != glu->y.sizes) return;
    const auto gate = product_of(rewriter, glu->x);
    const auto up = product_of(rewriter, glu->stages.back().operand);
    if (!gate || !up || gate->gate || up->gate || gate->residual || up->residual) return;
    if (!alike(gate->x, up->x) || !alike(gate->experts, up->experts) || gate->lasting != up->lasting ||
        !same_layout(gate->parts[0].weights, up->parts[0].weights)) {
      return;
    }
    Product merged = into(*up, glu->y);
    merged.gate = gate->parts[0].weights;
    merged.gate_bias = gate->parts[0].bias;
    merged.activation = *activation;
    merged.rounding = std::min(gate->rounding, up->rounding);
    rewriter.merge({gate.place, up.place, glu.place}, merged);
  });
}

void fuse_residuals(Rewriter& rewriter) {
  for_each_binary(rewriter, Op::add, [&](int place, const Operand& y, const Operand& x, const Operand& residual) {
    const auto product = product_of(rewriter, x);
    if (!product || product->residual || product->experts) return false;
    if (!is_dense_f32(y) || !is_dense_f32(residual) || residual.sizes != y.sizes) return false;
    Product merged = into(*product, y);
    merged.residual = residual.reshaped(merged.parts[0].y.sizes);
    return rewriter.merge({product.place, place}, merged).has_value();
  });
}

/// For one token: a norm that only products read goes into them, and they become one step.
void fuse_input_norms(Rewriter& rewriter) {
  rewriter.for_each<step::Normalize>([&](const auto& norm) {
    if (norm->centered || norm->bias || norm->x.rows() != 1 || !is_dense_f32(norm->x) || !norm->weight ||
        !is_dense_f32(norm->weight) || norm->weight.sizes != norm->x.sizes || !rewriter.is_constant(norm->weight) ||
        !rewriter.is_only_view(norm->y)) {
      return;
    }
    std::vector<int> places = rewriter.readers(norm->y);
    std::optional<Product> merged;
    for (const int place : places) {
      const auto product = rewriter.at<Product>(place);
      if (!product || !product->lasting || product->experts || !alike(product->x, norm->y)) return;
      if (product->rounding == ops::Rounding::none) return;
      if (places.size() > 1 && (product->gate || product->residual)) return;
      if (merged) {
        merged->parts.push_back(product->parts[0]);
        merged->rounding = std::min(merged->rounding, product->rounding);
      } else {
        merged = *product;
      }
    }
    if (!merged) return;
    std::ranges::stable_sort(merged->parts, {}, [](const Product::Part& part) { return part.weights.type; });
    merged->norm = *norm;
    places.push_back(norm.place);
    rewriter.merge(places, *merged);
  });
}

}  // namespace

void fuse_products(Rewriter& rewriter) {
  fuse_biases(rewriter);
  fuse_gates(rewriter);
  fuse_residuals(rewriter);
  fuse_input_norms(rewriter);
}

}  // namespace kiln::ggml
