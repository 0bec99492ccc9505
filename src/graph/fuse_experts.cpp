// A mixture of experts: the choice before its products, and the weighted sum after them.
#include <cmath>

#include "graph/fuse.hpp"
#include "ops/experts/combine.hpp"
#include "ops/experts/routing.hpp"
#include "ops/matmul/product.hpp"
#include "ops/matmul/view_product.hpp"
#include "ops/reduce/softmax.hpp"
#include "ops/reduce/sum.hpp"
#include "ops/rows/copy.hpp"
#include "ops/rows/table.hpp"

namespace kiln::graph {
namespace {

using namespace ops;

bool is_plain(const ops::Softmax& softmax) {
  return !given(softmax.mask) && !given(softmax.sinks) && softmax.scale == 1;
}

/// A sort whose first few are only used to pick from what was sorted becomes a choice with weights.
void fuse_picks(Rewriter& rewriter) {
  rewriter.for_each<GetRows>([&](const auto& pick) {
    const auto sort = rewriter.writer<ops::Routing>(pick->rows);
    if (!sort || given(sort->weights)) return;
    Tensor best = sort->experts;
    best.sizes[0] = pick->rows.sizes[0];
    const auto [experts, tokens, outer2, outer3] = sort->logits.sizes;
    if (!alike(best, pick->rows) || !rewriter.is_only_view(best) || !is_dense_f32(pick->y) ||
        pick->table.tensor.sizes != Sizes{1, experts, tokens, 1}) {
      return;
    }
    ops::Routing merged = *sort;
    merged.experts = best;
    merged.weights = reshaped(pick->y, best.sizes);
    if (same_elements(pick->table.tensor, sort->logits)) {
      rewriter.merge({sort.place, pick.place}, merged);
      return;
    }
    // What was sorted may be the weights plus a bias, which then counts for the choice alone.
    const auto add = rewriter.writer<Map>(sort->logits);
    if (!add || !is_only(add->chain, Function::add) || !alike(add->y, sort->logits) || add->x.sizes != add->y.sizes ||
        !same_elements(pick->table.tensor, add->x)) {
      return;
    }
    merged.logits = add->x;
    merged.bias = add->chain[0].operand;
    rewriter.merge({add.place, sort.place, pick.place}, merged);
  });
}

void fuse_scoring(Rewriter& rewriter) {
  rewriter.for_each<ops::Routing>([&](const auto& route) {
    if (!given(route->weights)) return;
    const auto take = [&](const auto& scores, Scoring scoring) {
      if (!alike(scores->y, route->logits) || scores->x.sizes != scores->y.sizes) return;
      ops::Routing merged = *route;
      merged.logits = scores->x;
      merged.scoring = scoring;
      rewriter.merge({scores.place, route.place}, merged);
    };
    const auto softmax = rewriter.writer<ops::Softmax>(route->logits);
    const auto sigmoid = rewriter.writer<Map>(route->logits);
    if (softmax && is_plain(*softmax)) {
      take(softmax, Scoring::softmax);
    } else if (sigmoid && is_only(sigmoid->chain, Function::sigmoid)) {
      take(sigmoid, Scoring::sigmoid);
    }
  });
}

/// The choice whose weights are x, if they could go to y instead.
Rewriter::Found<ops::Routing> choice_of(const Rewriter& rewriter, const Tensor& x, const Tensor& y) {
  const auto route = rewriter.writer<ops::Routing>(x);
  const bool fits = route && given(route->weights) && route->scale == 1 && same_elements(route->weights, x) &&
                    is_dense_f32(y) && y.sizes == x.sizes;
  return fits ? route : Rewriter::Found<ops::Routing>{};
}

ops::Routing into(ops::Routing route, const Tensor& weights) {
  route.weights = reshaped(weights, route.weights.sizes);
  return route;
}

void fuse_softmax_of_chosen(Rewriter& rewriter) {
  rewriter.for_each<ops::Softmax>([&](const auto& softmax) {
    const auto route = choice_of(rewriter, softmax->x, softmax->y);
    if (!route || route->scoring != Scoring::none || route->normalize || !is_plain(*softmax) ||
        !alike(route->weights, softmax->x))
      return;
    ops::Routing merged = into(*route, softmax->y);
    merged.scoring = Scoring::softmax_of_chosen;
    rewriter.merge({route.place, softmax.place}, merged);
  });
}

/// weights / max(their sum, a floor), and then a factor.
void fuse_weighting(Rewriter& rewriter) {
  rewriter.for_each<Map>([&](const auto& last) {
    const auto route = choice_of(rewriter, last->x, last->y);
    if (!route) return;
    ops::Routing merged = into(*route, last->y);
    if (is_only(last->chain, Function::scale) && last->chain[0].b == 0) {
      merged.scale = last->chain[0].a;
      rewriter.merge({route.place, last.place}, merged);
      return;
    }
    if (!is_only(last->chain, Function::divide) || route->normalize || !alike(last->x, route->weights)) return;
    const auto floor = rewriter.writer<Map>(last->chain[0].operand);
    if (!floor || !is_only(floor->chain, Function::clamp) || floor->chain[0].b != INFINITY) return;
    const auto sum = rewriter.writer<SumRows>(floor->x);
    if (!sum || sum->factor != 1 || !alike(sum->x, route->weights) || !alike(sum->y, floor->x) ||
        !alike(floor->y, last->chain[0].operand)) {
      return;
    }
    merged.normalize = true;
    merged.least_sum = floor->chain[0].a;
    rewriter.merge({route.place, sum.place, floor.place, last.place}, merged);
  });
}

/// The products want the experts' numbers without gaps, and the choice can write them so.
void fuse_dense_numbers(Rewriter& rewriter) {
  rewriter.for_each<Copy>([&](const auto& copy) {
    const auto route = rewriter.writer<ops::Routing>(copy->x);
    if (!route || !alike(route->experts, copy->x) || !is(copy->y, Integer::i32) || copy->y.sizes != copy->x.sizes)
      return;
    ops::Routing merged = *route;
    merged.experts = copy->y;
    rewriter.merge({route.place, copy.place}, merged);
  });
}

Tensor slot_of(Tensor slots, std::int64_t slot) {
  slots = sliced(slots, 1, slot, 1);
  slots.sizes = {slots.sizes[0], slots.sizes[2], 1, 1};
  slots.strides = {slots.strides[0], slots.strides[2], 0, 0};
  return slots;
}

bool fuse_weighted_sum(Rewriter& rewriter, int place, const Tensor& weighted, const Tensor& x, Tensor weights) {
  const auto [columns, slots, tokens, sequences] = x.sizes;
  std::vector<int> places = rewriter.readers(weighted);
  if (slots < 2 || sequences != 1 || weights.sizes != Sizes{1, slots, tokens, 1} || std::ssize(places) != slots - 1) {
    return false;
  }
  Tensor sum = slot_of(weighted, 0);
  for (std::int64_t slot = 1; slot < slots; ++slot) {
    const auto add = rewriter.at<Map>(places[slot - 1]);
    if (!add || !is_only(add->chain, Function::add) || !alike(add->x, sum) ||
        !alike(add->chain[0].operand, slot_of(weighted, slot))) {
      return false;
    }
    sum = add->y;
  }
  weights.sizes = {slots, tokens, 1, 1};
  weights.strides = {weights.strides[1], weights.strides[2], 0, 0};
  places.push_back(place);
  return rewriter.merge(places, CombineExperts{sum, x, weights}).has_value();
}

/// llama.cpp repeats the experts' scales for each token, and looks the chosen ones up.
void fuse_gains(Rewriter& rewriter) {
  rewriter.for_each<CombineExperts>([&](const auto& sum) {
    const auto times = writer_of(rewriter, sum->x, Function::multiply);
    if (!times || times->y.sizes != sum->x.sizes) return;
    const auto lookup = rewriter.writer<GetRows>(times->chain[0].operand);
    if (!lookup || !alike(lookup->y, times->chain[0].operand) || lookup->y.sizes[0] != 1) return;
    const auto repeat = rewriter.writer<Map>(lookup->table.tensor);
    if (!repeat || !repeat->chain.empty() || !alike(repeat->y, lookup->table.tensor) ||
        repeat->x.sizes != Sizes{1, repeat->y.sizes[1], 1, 1})
      return;
    CombineExperts merged = *sum;
    merged.x = times->x;
    merged.gains = repeat->x;
    merged.experts = lookup->rows;
    rewriter.merge({repeat.place, lookup.place, times.place, sum.place}, merged);
  });
}

/// The first addition becomes the residual, until a second shows that it was a shared expert.
bool add_to_sum(Rewriter& rewriter, int place, const Tensor& y, const Tensor& x, const Tensor& other) {
  const auto sum = rewriter.writer<CombineExperts>(x);
  if (!sum || (given(sum->residual) && given(sum->shared)) || !alike(sum->y, x) || other.sizes != y.sizes) return false;
  CombineExperts merged = *sum;
  merged.y = y;
  const auto times = writer_of(rewriter, other, Function::multiply);
  if (times && !given(sum->shared) && !given(sum->residual) && alike(times->y, other)) {
    if (const auto sigmoid = writer_of(rewriter, times->chain[0].operand, Function::sigmoid);
        sigmoid && alike(sigmoid->y, times->chain[0].operand)) {
      CombineExperts gated = merged;
      gated.shared = times->x;
      gated.shared_gate = sigmoid->x;
      if (rewriter.merge({sum.place, sigmoid.place, times.place, place}, gated)) return true;
    }
  }
  if (given(merged.residual)) merged.shared = merged.residual;
  merged.residual = other;
  return rewriter.merge({sum.place, place}, merged).has_value();
}

/// The product for a shared expert's gate has one row, which the choice of the other experts can do on the side.
void fuse_shared_gates(Rewriter& rewriter) {
  rewriter.for_each<CombineExperts>([&](const auto& sum) {
    if (!given(sum->shared_gate)) return;
    const auto product = rewriter.writer<ViewProduct>(sum->shared_gate);
    const auto route = rewriter.writer<ops::Routing>(sum->weights);
    if (!product || !route || given(route->gate.y)) return;
    ops::Routing merged = *route;
    merged.gate = {product->y, product->x, product->a};
    rewriter.merge({route.place, product.place}, merged);
  });
}

}  // namespace

void fuse_routing(Rewriter& rewriter) {
  fuse_picks(rewriter);
  fuse_scoring(rewriter);
  fuse_softmax_of_chosen(rewriter);
  fuse_weighting(rewriter);
  fuse_dense_numbers(rewriter);
}

void fuse_sums_of_experts(Rewriter& rewriter) {
  for_each_binary(rewriter, Function::multiply,
                  [&](int place, const Tensor& y, const Tensor& x, const Tensor& weights) {
                    return fuse_weighted_sum(rewriter, place, y, x, weights);
                  });
  fuse_gains(rewriter);
  for_each_binary(rewriter, Function::add, [&](int place, const Tensor& y, const Tensor& x, const Tensor& other) {
    return add_to_sum(rewriter, place, y, x, other);
  });
  fuse_shared_gates(rewriter);
}

void fuse_sums_into_experts(Rewriter& rewriter) {
  constexpr int most_tokens = 8;  // with more, it pays to read each expert once for all its tokens
  rewriter.for_each<CombineExperts>([&](const auto& sum) {
    const auto product = rewriter.writer<Product>(sum->x);
    if (!product || rows_of(sum->y) > most_tokens || !alike(product->parts[0].y, sum->x) ||
        !rewriter.is_only_view(sum->x) || !rewriter.has_sole_reader(sum->x))
      return;
    // The gains are looked up by the routing's own numbers, of which the product's may be a copy.
    if (given(sum->gains) && !alike(sum->experts, product->experts)) return;
    rewriter.merge({product.place, sum.place}, SummedExperts{*product, *sum});
  });
}

}  // namespace kiln::graph
