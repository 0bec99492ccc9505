// What a norm does before and after itself.
#include <algorithm>

#include "graph/fuse.hpp"
#include "ops/reduce/norm.hpp"

namespace kiln::graph {
namespace {

using namespace ops;

/// The norm that wrote just this tensor as its y.
Rewriter::Found<ops::Norm> norm_of(const Rewriter& rewriter, const Tensor& x) {
  const auto norm = rewriter.writer<ops::Norm>(x);
  return norm && alike(norm->y, x) && is(x, Format::f32) ? norm : Rewriter::Found<ops::Norm>{};
}

/// A lone addition needs no generated kernel. If others read what the chain gives, the norm stores that too.
/// The same map, with the first two dimensions of its tensors cut up as those of `shape` are, if all can be.
Map regrouped(const Map& map, const Tensor& shape) {
  Map result = map;
  const auto regroup = [&](Tensor& t) {
    if (!given(t)) return true;
    if (t.sizes != map.y.sizes || t.strides[1] != t.sizes[0] * t.strides[0]) return false;
    t.sizes = shape.sizes, t.strides[1] = shape.sizes[0] * t.strides[0];
    return true;
  };
  const bool fits = same_elements(map.y, shape) && map.y.sizes[2] == shape.sizes[2] &&
                    map.y.sizes[3] == shape.sizes[3] && regroup(result.y) && regroup(result.x) &&
                    std::ranges::all_of(result.chain, regroup, &ChainStep::operand);
  return fits ? result : map;
}

void take_chain_before(Rewriter& rewriter, const Rewriter::Found<ops::Norm>& norm) {
  const auto found = rewriter.writer<Map>(norm->x);
  if (!found) return;
  const Map map = regrouped(*found, norm->x);
  if (!alike(map.y, norm->x) || !is(map.y, Format::f32) || given(norm->residual) || !norm->before.empty()) return;
  ops::Norm merged = *norm;
  merged.x = map.x;
  if (is_only(map.chain, Function::add)) {
    merged.residual = map.chain[0].operand;
  } else {
    merged.before = map.chain;
  }
  if (rewriter.merge({found.place, norm.place}, merged)) return;
  merged.sum = map.y;
  rewriter.merge({found.place, norm.place}, merged);
}

}  // namespace

// A norm takes its weight, and then its bias, which may be a whole residual.
void fuse_norm_weights(Rewriter& rewriter) {
  for (const Function function : {Function::multiply, Function::add}) {
    for_each_binary(rewriter, function, [&](int place, const Tensor& y, const Tensor& x, const Tensor& other) {
      const auto norm = norm_of(rewriter, x);
      if (!norm || other.sizes[0] != x.sizes[0]) return false;
      if (given(norm->bias) || (function == Function::multiply && given(norm->weight))) return false;
      ops::Norm merged = *norm;
      merged.y = y;
      (function == Function::multiply ? merged.weight : merged.bias) = other;
      return rewriter.merge({norm.place, place}, merged).has_value();
    });
  }
}

void fuse_chains_into_norms(Rewriter& rewriter) {
  rewriter.for_each<Map>([&](const auto& map) {
    const auto norm = norm_of(rewriter, map->x);
    if (!norm || !norm->after.empty() || map->y.sizes != map->x.sizes) return;
    ops::Norm merged = *norm;
    merged.y = map->y;
    merged.after = map->chain;
    rewriter.merge({norm.place, map.place}, merged);
  });
  rewriter.for_each<ops::Norm>([&](const auto& norm) { take_chain_before(rewriter, norm); });
}

}  // namespace kiln::graph
