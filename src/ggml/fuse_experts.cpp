// A mixture of experts: the choice before its products, and the weighted sum after them.
#include <cmath>

#include "ggml/fuse.hpp"

namespace kiln::ggml {
namespace {

using step::Elementwise;
using step::Route;

bool is_plain(const step::Softmax& softmax) { return !softmax.mask && !softmax.sinks && softmax.scale == 1; }

/// A sort whose first few are only used to pick from what was sorted becomes a choice with weights.
void fuse_picks(Rewriter& rewriter) {
  rewriter.for_each<step::GetRows>([&](const auto& pick) {
    const auto sort = rewriter.writer<Route>(pick->rows);
    if (!sort || sort->weights) return;
    Operand best = sort->experts;
    best.sizes[0] = pick->rows.sizes[0];
    const auto [experts, tokens, outer2, outer3] = sort->logits.sizes;
    if (!alike(best, pick->rows) || !rewriter.is_only_view(best) || !is_dense_f32(pick->y) ||
        pick->table.sizes != Sizes{1, experts, tokens, 1} || !same_elements(pick->table, sort->logits)) {
      return;
    }
    rewriter.merge({sort.place, pick.place},
                   Route{.experts = best, .weights = pick->y.reshaped(best.sizes), .logits = sort->logits});
  });
}

void fuse_scoring(Rewriter& rewriter) {
  rewriter.for_each<Route>([&](const auto& route) {
    if (!route->weights) return;
    const auto take = [&](const auto& scores, Scoring scoring) {
      if (!alike(scores->y, route->logits) || scores->x.sizes != scores->y.sizes) return;
      Route merged = *route;
      merged.logits = scores->x;
      merged.scoring = scoring;
      rewriter.merge({scores.place, route.place}, merged);
    };
    const auto softmax = rewriter.writer<step::Softmax>(route->logits);
    const auto sigmoid = rewriter.writer<Elementwise>(route->logits);
    if (softmax && is_plain(*softmax)) {
      take(softmax, Scoring::softmax);
    } else if (sigmoid && is_only(*sigmoid, Op::sigmoid)) {
      take(sigmoid, Scoring::sigmoid);
    }
  });
}

/// The choice whose weights are x, if they could go to y instead.
Rewriter::Found<Route> choice_of(const Rewriter& rewriter, const Operand& x, const Operand& y) {
  const auto route = rewriter.writer<Route>(x);
  const bool fits = route && route->weights && route->scale == 1 && same_elements(route->weights, x) &&
                    is_dense_f32(y) && y.sizes == x.sizes;
  return fits ? route : Rewriter::Found<Route>{};
}

Route into(Route route, const Operand& weights) {
  route.weights = weights.reshaped(route.weights.sizes);
  return route;
}

void fuse_softmax_of_chosen(Rewriter& rewriter) {
  rewriter.for_each<step::Softmax>([&](const auto& softmax) {
    const auto route = choice_of(rewriter, softmax->x, softmax->y);
    if (!route || route->scoring != Scoring::none || !is_plain(*softmax) || !alike(route->weights, softmax->x)) return;
    Route merged = into(*route, softmax->y);
    merged.scoring = Scoring::softmax_of_chosen;
    rewriter.merge({route.place, softmax.place}, merged);
  });
}

/// weights / max(their sum, a floor), and then a factor.
void fuse_weighting(Rewriter& rewriter) {
  rewriter.for_each<Elementwise>([&](const auto& last) {
    const auto route = choice_of(rewriter, last->x, last->y);
    if (!route) return;
    Route merged = into(*route, last->y);
    if (is_only(*last, Op::scale) && last->stages[0].b == 0) {
      merged.scale = last->stages[0].a;
      rewriter.merge({route.place, last.place}, merged);
      return;
    }
    if (!is_only(*last, Op::divide) || route->least_sum || !alike(last->x, route->weights)) return;
    const auto floor = rewriter.writer<Elementwise>(last->stages[0].operand);
    if (!floor || !is_only(*floor, Op::clamp) || floor->stages[0].b != INFINITY) return;
    const auto sum = rewriter.writer<step::SumRows>(floor->x);
    if (!sum || !alike(sum->x, route->weights) || !alike(sum->y, floor->x) ||
        !alike(floor->y, last->stages[0].operand)) {
      return;
    }
    merged.least_sum = floor->stages[0].a;
    rewriter.merge({route.place, sum.place, floor.place, last.place}, merged);
  });
}

/// The products want the experts' numbers without gaps, and the choice can write them so.
void fuse_dense_numbers(Rewriter& rewriter) {
  rewriter.for_each<step::Copy>([&](const auto& copy) {
    const auto route = rewriter.writer<Route>(copy->x);
    if (!route || !alike(route->experts, copy->x) || !copy->y.is(Integer::i32) || copy->y.sizes != copy->x.sizes)
      return;
    Route merged = *route;
    merged.experts = copy->y;
    rewriter.merge({route.place, copy.place}, merged);
  });
}

Operand slot_of(Operand slots, std::int64_t slot) {
  slots.offset += slot * slots.strides[1];
  slots.sizes = {slots.sizes[0], slots.sizes[2], 1, 1};
  slots.strides = {slots.strides[0], slots.strides[2], 0, 0};
  return slots;
}

bool fuse_weighted_sum(Rewriter& rewriter, int place, const Operand& weighted, const Operand& x, Operand weights) {
  const auto [columns, slots, tokens, sequences] = x.sizes;
  std::vector<int> places = rewriter.readers(weighted);
  if (slots < 2 || sequences != 1 || weights.sizes != Sizes{1, slots, tokens, 1} || std::ssize(places) != slots - 1) {
    return false;
  }
  Operand sum = slot_of(weighted, 0);
  for (std::int64_t slot = 1; slot < slots; ++slot) {
    const auto add = rewriter.at<Elementwise>(places[slot - 1]);
    if (!add || !is_only(*add, Op::add) || !alike(add->x, sum) ||
        !alike(add->stages[0].operand, slot_of(weighted, slot))) {
      return false;
    }
    sum = add->y;
  }
  weights.sizes = {slots, tokens, 1, 1};
  weights.strides = {weights.strides[1], weights.strides[2], 0, 0};
  places.push_back(place);
  return rewriter.merge(places, step::Combine{sum, x, weights}).has_value();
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
  for_each_binary(rewriter, Op::multiply, [&](int place, const Operand& y, const Operand& x, const Operand& weights) {
    return fuse_weighted_sum(rewriter, place, y, x, weights);
  });
  for_each_binary(rewriter, Op::add, [&](int place, const Operand& y, const Operand& x, const Operand& residual) {
    const auto sum = rewriter.writer<step::Combine>(x);
    if (!sum || sum->residual || !alike(sum->y, x) || residual.sizes != y.sizes) return false;
    return rewriter.merge({sum.place, place}, step::Combine{y, sum->x, sum->weights, residual}).has_value();
  });
}

}  // namespace kiln::ggml
