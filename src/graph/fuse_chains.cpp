// Element-wise steps that follow each other become one chain.
#include "graph/fuse.hpp"
#include "ops/attention/attention.hpp"
#include "ops/rows/copy.hpp"

namespace kiln::graph {
namespace {

using namespace ops;

/// An element-wise step, or a copy between floats of one shape, which is a chain of no steps.
std::optional<Map> as_map(const Rewriter& rewriter, int place) {
  if (const auto map = rewriter.at<Map>(place)) return *map;
  const auto copy = rewriter.at<Copy>(place);
  if (!copy || !is_float(copy->y) || !is_float(copy->x) || copy->y.sizes != copy->x.sizes) return std::nullopt;
  return Map{copy->y, copy->x};
}

/// The same step, starting from its first operand instead of x.
std::optional<Map> exchanged(Map map) {
  if (map.chain.empty()) return std::nullopt;
  ChainStep& first = map.chain.front();
  if (first.function == Function::subtract) {
    first.function = Function::subtract_from;
  } else if (first.function == Function::divide) {
    first.function = Function::divide_into;
  } else if (first.function != Function::add && first.function != Function::multiply) {
    return std::nullopt;
  }
  std::swap(map.x, first.operand);
  return map;
}

/// What passes between the two is never rounded, so it must be f32, or a copy that converts nothing.
bool join_with_writer(Rewriter& rewriter, int place, const Map& second) {
  const int earlier = rewriter.place_of_writer(second.x);
  std::optional<Map> merged = as_map(rewriter, earlier);
  if (!merged || !alike(merged->y, second.x) || merged->y.sizes != second.y.sizes) return false;
  if (!is(merged->y, Format::f32) && !(merged->chain.empty() && merged->y.type == merged->x.type)) return false;
  merged->y = second.y;
  merged->chain.insert(merged->chain.end(), second.chain.begin(), second.chain.end());
  return rewriter.merge({earlier, place}, *merged).has_value();
}

}  // namespace

void fuse_chains(Rewriter& rewriter) {
  for (int place = 0; place < rewriter.places(); ++place) {
    const std::optional<Map> second = as_map(rewriter, place);
    if (!second || join_with_writer(rewriter, place, *second)) continue;
    if (const std::optional<Map> other = exchanged(*second)) join_with_writer(rewriter, place, *other);
  }
}

// A factor on the queries becomes a part of attention's own.
void fuse_query_scales(Rewriter& rewriter) {
  rewriter.for_each<FlashAttention>([&](const auto& attention) {
    const auto scale = rewriter.writer<Map>(attention->q);
    if (!scale || !is_only(scale->chain, Function::scale) || scale->chain[0].b != 0) return;
    if (!same_layout(scale->x, scale->y) || offset_of(scale->x) != offset_of(scale->y)) return;
    FlashAttention merged = *attention;
    merged.q.data = symbolic_address(value_of(scale->x), static_cast<std::int64_t>(offset_of(merged.q)));
    merged.scale *= scale->chain[0].a;
    rewriter.merge({scale.place, attention.place}, merged);
  });
}

}  // namespace kiln::graph
