// One kernel norms and rotates the queries and the keys, and stores the keys and the values in their caches. For
// a quantised cache, it also multiplies all three by their Hadamard matrices.
#include "graph/fuse.hpp"
#include "graph/turn_tables.hpp"
#include "ops/attention/roped.hpp"
#include "ops/reduce/norm.hpp"
#include "ops/rope/hadamard.hpp"
#include "ops/rows/table.hpp"

namespace kiln::graph {
namespace {

using namespace ops;

constexpr std::size_t most_parts = 3;

void fuse_head_norms(Rewriter& rewriter) {
  rewriter.for_each<ops::Rope>([&](const auto& rope) {
    const Tensor& x = rope->parts[0].x;
    const auto norm = rewriter.writer<ops::Norm>(x);
    if (!norm || !alike(norm->y, x) || !norm->is_weighted_rms()) return;
    if (!is(x, Format::f32) || !is(norm->weight, Format::f32) || rows_of(norm->weight) != 1) return;
    ops::Rope merged = *rope;
    merged.parts[0].x = norm->x;
    merged.parts[0].norm_weight = norm->weight;
    merged.norm_epsilon = norm->epsilon;
    rewriter.merge({norm.place, rope.place}, merged);
  });
}

void fuse_hadamards(Rewriter& rewriter) {
  rewriter.for_each<Hadamard>([&](const auto& hadamard) {
    const auto rope = rewriter.writer<ops::Rope>(hadamard->x);
    if (!rope || rope->hadamard[0] > 0 || !same_elements(rope->parts[0].y, hadamard->x)) return;
    ops::Rope merged = *rope;
    merged.parts[0].y = reshaped(hadamard->y, rope->parts[0].y.sizes);
    merged.hadamard[0] = hadamard->side;
    rewriter.merge({rope.place, hadamard.place}, merged);
  });
}

/// Rows cut into heads.
Tensor in_heads(Tensor rows, std::int64_t head_size) {
  rows.sizes = {head_size, rows.sizes[0] / head_size, rows.sizes[1], 1};
  rows.strides = {rows.strides[0], head_size / block_length(rows.type) * rows.strides[0], rows.strides[1], 0};
  return rows;
}

/// Whether it stores a row for each token of these heads.
bool stores_tokens_of(const SetRows& store, const Tensor& heads) {
  return is(store.x, Format::f32) && heads.sizes[3] == 1 && rows_of(store.x) == heads.sizes[2] &&
         store.x.sizes[1] == heads.sizes[2];
}

void fuse_key_stores(Rewriter& rewriter) {
  rewriter.for_each<SetRows>([&](const auto& store) {
    const auto rope = rewriter.writer<ops::Rope>(store->x);
    if (!rope) return;
    const Tensor& y = rope->parts[0].y;
    if (given(rope->parts[0].slots) || !same_elements(y, store->x) || !stores_tokens_of(*store, y)) return;
    ops::Rope merged = *rope;
    merged.parts[0].y = in_heads(store->table, y.sizes[0]);
    merged.parts[0].slots = store->rows;
    rewriter.merge({rope.place, store.place}, merged);
  });
}

void join_neighbours(Rewriter& rewriter) {
  int previous = -1;
  rewriter.for_each<ops::Rope>([&](const auto& second) {
    const auto first = rewriter.at<ops::Rope>(std::exchange(previous, second.place));
    if (!first || first->parts.size() + second->parts.size() > most_parts || !first->turns_like(*second)) return;
    ops::Rope merged = *first;
    std::copy_n(second->hadamard.begin(), second->parts.size(), &merged.hadamard.at(first->parts.size()));
    merged.parts.insert(merged.parts.end(), second->parts.begin(), second->parts.end());
    if (second->has_norm()) merged.norm_epsilon = second->norm_epsilon;
    previous = rewriter.merge({first.place, second.place}, merged).value_or(previous);
  });
}

/// Gemma 4 norms its values, with no weight.
bool is_bare_norm_of(const ops::Norm& norm, const Tensor& heads, const ops::Rope& rope) {
  return norm.is_plain_rms() && !given(norm.weight) && alike(norm.y, heads) &&
         (!rope.has_norm() || rope.norm_epsilon == norm.epsilon);
}

void fuse_value_stores(Rewriter& rewriter) {
  constexpr int reach = 16;  // steps: those of a layer's attention, unfused
  rewriter.for_each<SetRows>([&](const auto& store) {
    Rewriter::Found<ops::Rope> rope;
    for (int back = 1; back <= reach && !rope; ++back) rope = rewriter.at<ops::Rope>(store.place - back);
    if (!rope || rope->parts.size() == most_parts || rope->norms_last_part ||
        !stores_tokens_of(*store, rope->parts[0].x))
      return;
    const std::int64_t head = rope->parts[0].x.sizes[0];
    const std::int64_t size = store->x.sizes[0] % head == 0 ? head : store->x.sizes[0];
    ops::Rope merged = *rope;
    merged.parts.push_back(
        {.y = in_heads(store->table, size), .x = in_heads(store->x, size), .slots = store->rows, .rotate = false});
    std::vector places{rope.place, store.place};
    if (const auto hadamard = rewriter.writer<Hadamard>(store->x)) {
      if (!same_elements(hadamard->y, store->x) || !is(hadamard->x, Format::f32)) return;
      merged.parts.back().x.data = hadamard->x.data;
      merged.hadamard.at(rope->parts.size()) = hadamard->side;
      places.push_back(hadamard.place);
    }
    if (const auto norm = rewriter.writer<ops::Norm>(merged.parts.back().x);
        norm && is_bare_norm_of(*norm, merged.parts.back().x, merged)) {
      ops::Rope normed = merged;
      normed.parts.back().x = norm->x;
      normed.norms_last_part = true;
      normed.norm_epsilon = norm->epsilon;
      places.push_back(norm.place);
      if (rewriter.merge(places, normed)) return;
      places.pop_back();
    }
    rewriter.merge(places, merged);
  });
}

/// Nothing unless the rope's parts are what the attention reads.
std::optional<RopedAttention> joined(ops::Rope rope, const FlashAttention& attention) {
  const auto gives = [](const ops::Rope::Part& part, const Tensor& tensor) {
    return value_of(part.y) == value_of(tensor);
  };
  if (rope.parts.size() != most_parts) return std::nullopt;
  if (gives(rope.parts[1], attention.q)) std::swap(rope.parts[0], rope.parts[1]);
  const Tensor& keys = rope.parts[1].y;
  if (!gives(rope.parts[1], attention.k) || keys.strides[2] <= 0) return std::nullopt;
  const auto bytes_before = static_cast<std::int64_t>(offset_of(attention.k) - offset_of(keys));
  const RopedAttention both{rope, {}, attention, bytes_before / keys.strides[2]};
  const FlashAttention whole = both.whole_attention();
  const bool is_same =
      whole.q.data == attention.q.data && whole.k.data == attention.k.data && whole.v.data == attention.v.data;
  return is_same ? std::optional(both) : std::nullopt;
}

}  // namespace

// llama.cpp gives each sequence a stretch of the caches, and stores its tokens in no other.
void fuse_ropes_into_attention(Rewriter& rewriter) {
  TurnTables tables(rewriter);
  rewriter.for_each<FlashAttention>([&](const auto& attention) {
    const auto rope = rewriter.writer<ops::Rope>(attention->q);
    if (!rope || !rope->neox || attention->q.sizes[1] != 1 || !rewriter.has_sole_reader(attention->q)) return;
    std::optional<RopedAttention> both = joined(*rope, *attention);
    const std::optional<Turns> turns =
        both ? tables.of(*rope, rope->dimensions > 0 ? rope->dimensions : attention->q.sizes[0]) : std::nullopt;
    if (!turns) return;
    both->turns = turns->y;
    if (rewriter.merge({rope.place, attention.place}, *both)) tables.use(*turns);
  });
}

void fuse_ropes(Rewriter& rewriter) {
  fuse_head_norms(rewriter);
  fuse_hadamards(rewriter);
  fuse_key_stores(rewriter);
  join_neighbours(rewriter);
  fuse_value_stores(rewriter);
}

}  // namespace kiln::graph
