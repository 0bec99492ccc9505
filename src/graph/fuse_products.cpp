// What a product does to its results: bias, gate, and then a residual or a chain. And a gate on its x.
#include <algorithm>

#include "graph/fuse.hpp"
#include "ops/matmul/product.hpp"
#include "ops/rows/copy.hpp"
#include "ops/rows/table.hpp"

namespace kiln::graph {
namespace {

using namespace ops;

/// The single product that wrote just these elements.
Rewriter::Found<Product> product_of(const Rewriter& rewriter, const Tensor& tensor) {
  const auto product = rewriter.writer<Product>(tensor);
  const bool fits = product && product->parts.size() == 1 && same_elements(product->parts[0].y, tensor);
  return fits ? product : Rewriter::Found<Product>{};
}

/// The product, with its results going to y.
Product into(Product product, const Tensor& y) {
  product.parts[0].y = reshaped(y, product.parts[0].y.sizes);
  return product;
}

bool add_bias(Rewriter& rewriter, int place, const Tensor& y, const Tensor& x, const Tensor& bias,
              const Tensor& experts) {
  const auto product = product_of(rewriter, x);
  if (!product || given(product->parts[0].bias) || given(product->gate.tensor) || given(product->residual))
    return false;
  if (!is_dense_f32(y) || x.sizes[0] != product->parts[0].weights.tensor.sizes[1] || !alike(product->experts, experts))
    return false;
  Product merged = into(*product, y);
  merged.parts[0].bias = bias;
  return rewriter.merge({product.place, place}, merged).has_value();
}

void fuse_biases(Rewriter& rewriter) {
  for_each_binary(rewriter, Function::add, [&](int place, const Tensor& y, const Tensor& x, const Tensor& bias) {
    // The residual of one token has the shape of a bias.
    return rewriter.kind_of(bias) == Value::Kind::persistent && add_bias(rewriter, place, y, x, bias, {});
  });
  rewriter.for_each<AddRows>([&](const auto& found) {
    const AddRows add = *found;
    add_bias(rewriter, found.place, add.y, add.x, add.table, add.rows);
  });
}

std::optional<Activation> activation_of(const Chain& chain) {
  constexpr float oai_slope = 1.702F, oai_limit = 7;
  if (chain.size() == 1 && chain[0].function == Function::swiglu_oai && chain[0].a == oai_slope &&
      chain[0].b == oai_limit) {
    return Activation::swiglu_oai;
  }
  if (chain.size() != 2 || chain[1].function != Function::multiply) return std::nullopt;
  if (chain[0].function == Function::silu) return Activation::silu;
  if (chain[0].function == Function::gelu) return Activation::gelu;
  if (chain[0].function == Function::relu) return Activation::relu;
  return std::nullopt;
}

void fuse_gates(Rewriter& rewriter) {
  rewriter.for_each<Map>([&](const auto& glu) {
    const auto activation = activation_of(glu->chain);
    if (!activation || !is_dense_f32(glu->y) || glu->x.sizes != glu->y.sizes) return;
    const auto gate = product_of(rewriter, glu->x);
    const auto up = product_of(rewriter, glu->chain.back().operand);
    if (!gate || !up || given(gate->gate.tensor) || given(up->gate.tensor) || given(gate->residual) ||
        given(up->residual))
      return;
    if (!alike(gate->x, up->x) || !alike(gate->experts, up->experts) || gate->persistent != up->persistent) return;
    Product merged = into(*up, glu->y);
    merged.gate = gate->parts[0].weights;
    merged.gate_bias = gate->parts[0].bias;
    merged.activation = *activation;
    merged.rounding = std::min(gate->rounding, up->rounding);
    rewriter.merge({gate.place, up.place, glu.place}, merged);
  });
}

void fuse_residuals(Rewriter& rewriter) {
  for_each_binary(rewriter, Function::add, [&](int place, const Tensor& y, const Tensor& x, const Tensor& residual) {
    const auto product = product_of(rewriter, x);
    if (!product || given(product->residual) || given(product->experts)) return false;
    if (!is_dense_f32(y) || !is_dense_f32(residual) || residual.sizes != y.sizes) return false;
    Product merged = into(*product, y);
    merged.residual = reshaped(residual, merged.parts[0].y.sizes);
    return rewriter.merge({product.place, place}, merged).has_value();
  });
}

}  // namespace

void fuse_products(Rewriter& rewriter) {
  fuse_biases(rewriter);
  fuse_gates(rewriter);
  fuse_residuals(rewriter);
}

// Up to 8 tokens, no pass packs x.
void fuse_gates_into_x(Rewriter& rewriter) {
  constexpr std::int64_t least_tokens = 9;
  rewriter.for_each<Product>([&](const auto& product) {
    const Tensor& x = product->x;
    if ((given(product->experts) ? product->experts.sizes[1] : rows_of(x)) < least_tokens) return;
    const auto glu = rewriter.writer<Map>(x);
    const auto activation = glu ? activation_of(glu->chain) : std::nullopt;
    if (!activation || !same_elements(glu->y, x) || !rewriter.has_sole_reader(x)) return;
    const Tensor &gate = glu->x, &values = glu->chain.back().operand;
    if (gate.sizes != glu->y.sizes || values.sizes != glu->y.sizes) return;
    const auto like_x = [&](const Tensor& factor) { return is_dense(factor) ? reshaped(factor, x.sizes) : factor; };
    Product merged = *product;
    merged.gated_x = {like_x(values), like_x(gate), *activation};
    rewriter.merge({glu.place, product.place}, merged);
  });
}

void fuse_product_epilogues(Rewriter& rewriter) {
  rewriter.for_each<Copy>([&](const auto& copy) {
    const auto product = rewriter.writer<Product>(copy->x);
    if (!product || !is_dense_f32(copy->y)) return;
    Product merged = *product;
    const auto part =
        std::ranges::find_if(merged.parts, [&](const auto& own) { return same_elements(own.y, copy->x); });
    if (part == merged.parts.end()) return;
    part->y = reshaped(copy->y, part->y.sizes);
    rewriter.merge({product.place, copy.place}, merged);
  });
  rewriter.for_each<Map>([&](const auto& map) {
    const auto product = product_of(rewriter, map->x);
    if (!product || !product->epilogue.empty() || !is_dense_f32(map->y) || map->y.sizes != map->x.sizes) return;
    if (map->chain.empty() || std::ranges::any_of(map->chain, given, &ChainStep::operand)) return;
    Product merged = into(*product, map->y);
    merged.epilogue = map->chain;
    rewriter.merge({product.place, map.place}, merged);
  });
}

}  // namespace kiln::graph
