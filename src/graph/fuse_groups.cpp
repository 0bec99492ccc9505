// Products of one x become one step, which takes the norm before it and the rope after it.
#include <algorithm>

#include "graph/fuse.hpp"
#include "graph/turn_tables.hpp"
#include "ops/matmul/low_rank.hpp"
#include "ops/matmul/product.hpp"

namespace kiln::graph {
namespace {

using namespace ops;

/// The first halves of LoRAs have found theirs.
bool may_have_siblings(const Rewriter& rewriter, const Product& product) {
  const auto is_second_half = [&](int place) { return static_cast<bool>(rewriter.at<LowRank>(place)); };
  return product.persistent && !given(product.experts) && !given(product.gate.tensor) && !given(product.residual) &&
         std::ranges::none_of(rewriter.readers(product.parts[0].y), is_second_half);
}

/// Results that come earlier than the host has planned may need spare memory.
bool is_small(const Product& product) {
  constexpr std::int64_t most_elements = 8 << 20;
  std::int64_t elements = 0;
  for (const Product::Part& part : product.parts) elements += elements_of(part.y);
  return elements <= most_elements;
}

void fuse_siblings(Rewriter& rewriter) {
  rewriter.for_each<Product>([&](const auto& last) {
    if (!may_have_siblings(rewriter, *last)) return;
    for (const int place : std::vector(rewriter.readers(last->x))) {
      const auto first = rewriter.at<Product>(place);
      if (place >= last.place || !first || !may_have_siblings(rewriter, *first) || !alike(first->x, last->x) ||
          first->rounding != last->rounding) {
        continue;
      }
      Product merged = *first;
      merged.parts.insert(merged.parts.end(), last->parts.begin(), last->parts.end());
      std::ranges::stable_sort(merged.parts, {}, [](const Product::Part& part) { return part.weights.tensor.type; });
      if (is_small(merged) && rewriter.merge({place, last.place}, merged)) return;
    }
  });
}

/// A norm that only products read goes into each of them.
void fuse_input_norms(Rewriter& rewriter) {
  rewriter.for_each<ops::Norm>([&](const auto& found) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): merging ends the step that `found` points to
    const ops::Norm norm = *found;
    if (!norm.is_weighted_rms() || !is_dense_f32(norm.x) || !is_dense_f32(norm.weight) ||
        norm.weight.sizes != Sizes{norm.x.sizes[0], 1, 1, 1} || !rewriter.is_constant(norm.weight) ||
        rewriter.kind_of(norm.y) != Value::Kind::local || rewriter.place_of_writer(norm.y) != found.place ||
        rewriter.is_written_after(norm.x, found.place)) {
      return;
    }
    const std::vector<int> places = rewriter.readers(norm.y);
    const auto can_take_it = [&](int place) {
      const auto product = rewriter.at<Product>(place);
      return product && product->persistent && is(product->x, Format::f32) && same_elements(product->x, norm.y) &&
             product->x.sizes[0] == norm.y.sizes[0] && rewriter.reads_once(place, norm.y);
    };
    const auto takes_it = [&](int place) {
      Product merged = *rewriter.at<Product>(place);
      merged.norm = norm;
      return rewriter.merge({place}, merged).has_value();
    };
    if (std::ranges::all_of(places, can_take_it) && std::ranges::all_of(places, takes_it)) rewriter.remove(found.place);
  });
}

/// False unless one of the product's parts gives just these heads.
bool take_heads(Product& product, const kiln::Rope::Part& heads, const Tensor& turns) {
  const auto part = std::ranges::find_if(product.parts, [&](const Product::Part& own) {
    return same_elements(own.y, heads.x) && own.y.sizes[0] == heads.x.sizes[0] * heads.x.sizes[1];
  });
  if (part == product.parts.end() || given(part->turns) || given(part->cells) || !is_dense(heads.y)) return false;
  if (heads.rotate && heads.x.sizes[0] != turns.sizes[0]) return false;
  part->y = reshaped(heads.y, given(heads.slots) ? Sizes{part->y.sizes[0], heads.y.sizes[2], 1, 1} : part->y.sizes);
  part->cells = heads.slots;
  if (heads.rotate) part->turns = turns;
  return true;
}

}  // namespace

void fuse_groups(Rewriter& rewriter) {
  fuse_siblings(rewriter);
  fuse_input_norms(rewriter);
}

void fuse_ropes_into_products(Rewriter& rewriter) {
  TurnTables tables(rewriter);
  rewriter.for_each<ops::Rope>([&](const auto& rope) {
    const Tensor& first = rope->parts[0].x;
    const auto product = rewriter.writer<Product>(first);
    if (!product || rope->neox || rope->has_norm() || std::ranges::max(rope->hadamard) > 0 || first.sizes[3] != 1)
      return;
    const std::optional<Turns> turns = tables.of(*rope, first.sizes[0]);
    Product merged = *product;
    const auto is_taken = [&](const kiln::Rope::Part& heads) { return take_heads(merged, heads, turns->y); };
    if (turns && std::ranges::all_of(rope->parts, is_taken) && rewriter.merge({product.place, rope.place}, merged))
      tables.use(*turns);
  });
}

void mark_owners_of_x(Rewriter& rewriter) {
  rewriter.for_each<Product>([&](const auto& product) {
    const Tensor& x = product->x;
    if (rows_of(x) == 1 || given(product->norm.x) || !rewriter.has_sole_reader(x) || rewriter.place_of_writer(x) < 0 ||
        !rewriter.reads_once(product.place, x))
      return;
    Product owner = *product;
    owner.owns_x = true;
    rewriter.merge({product.place}, owner);
  });
}

}  // namespace kiln::graph
