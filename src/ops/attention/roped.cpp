#include "ops/attention/roped.hpp"

#include <algorithm>

#include "ops/aligned.hpp"
#include "ops/attention/launch.hpp"
#include "ops/check.hpp"

namespace kiln::ops {
namespace {

using gpu::attention::Form;
using gpu::attention::NewToken;

AttentionKind kind_of(const FlashAttention& attention) {
  return ops::kind_of(attention_of(attention), cells_of(attention));
}

bool has_aligned_heads(const Tensor& tensor) {
  return is(tensor, Format::f32) && has_dense_rows(tensor) && is_aligned(tensor.data, 16) &&
         (tensor.sizes[1] == 1 || tensor.strides[1] % 16 == 0) && (tensor.sizes[2] == 1 || tensor.strides[2] % 16 == 0);
}

/// Whether a cache, as attention sees it, has the rows that a part stores.
bool lies_in(const Tensor& cache, const Rope::Part& part) {
  return cache.type == part.y.type && has_dense_rows(part.y) && is(part.slots, Integer::i64) && is_dense(part.slots) &&
         cache.sizes[1] > 1 && cache.strides[1] == part.y.strides[2] && cache.sizes[2] == part.y.sizes[1] &&
         (cache.sizes[2] == 1 || cache.strides[2] == part.y.strides[1]) && part.y.sizes[2] <= largest_count;
}

NewToken token_of(const RopedAttention& operation) {
  const Rope& rope = operation.rope;
  NewToken token{{},
                 static_cast<const float*>(operation.turns.data),
                 static_cast<int>(operation.turns.sizes[0]),
                 rope.norm_epsilon};
  std::ranges::transform(rope.parts, token.parts, [&](const Rope::Part& part) {
    return NewToken::Part{.x = static_cast<const gpu::u8*>(part.x.data),
                          .x_head = part.x.strides[1],
                          .x_sequence = part.x.strides[2],
                          .norm_weight = static_cast<const float*>(part.norm_weight.data),
                          .cache = static_cast<gpu::u8*>(part.y.data),
                          .cell = static_cast<const gpu::i64*>(part.slots.data),
                          .cell_count = static_cast<int>(part.y.sizes[2]),
                          .normed = given(part.norm_weight) || (rope.norms_last_part && &part == &rope.parts.back())};
  });
  return token;
}

}  // namespace

FlashAttention RopedAttention::whole_attention() const {
  const auto cells_of = [&](const Rope::Part& part) {
    return static_cast<std::byte*>(part.y.data) + first_cell * part.y.strides[2];
  };
  FlashAttention whole = attention;
  whole.q.data = rope.parts[0].y.data;
  whole.k.data = cells_of(rope.parts[1]);
  whole.v.data = cells_of(rope.parts[2]);
  return whole;
}

// Blocks read the same x at different times, so nothing may lie over it.
void RopedAttention::list(Operands& operands) const {
  for (const Rope::Part& part : rope.parts) operands.apart(part.y, {&part.x, &part.norm_weight, &part.slots});
  operands.apart(attention.y, {&rope.positions, &rope.frequency_factors, &turns, &attention.mask, &attention.sinks,
                               &attention.cells});
}

void RopedAttention::check() const {
  const Check check("attention");
  rope.check();
  if (rope.parts.size() != 3 || !rope.neox || rope.offset != 0 || std::ranges::max(rope.hadamard) > 0)
    check.fail("its rope must turn the halves of a query and a key from their first column on, and store a value");
  const Rope::Part &query = rope.parts[0], &key = rope.parts[1], &value = rope.parts[2];
  const FlashAttention whole = whole_attention();
  whole.check();
  const std::int64_t size = whole.q.sizes[0], sequences = whole.q.sizes[3];
  if (kind_of(whole).form != Form::masked)
    check.fail("with a rope, it takes one token of each sequence and a mask, on heads of 64, 128 or 256 halves");
  const auto is_apart = [](const Tensor& cache) { return cache.strides[3] >= cache.sizes[1] * cache.strides[1]; };
  if (sequences > 1 &&
      (given(whole.cells) || !is_apart(whole.k) || !is_apart(whole.v) || whole.q.strides[3] != query.y.strides[2]))
    check.fail("with a rope, each sequence must have a query and a stretch of the caches of its own");
  for (const Rope::Part& part : rope.parts) {
    check.shape("a new head", part.x, {size, &part == &query ? whole.q.sizes[2] : whole.k.sizes[2], sequences, 1});
    if (!has_aligned_heads(part.x) || (given(part.norm_weight) && !has_aligned_heads(part.norm_weight)))
      check.fail("new heads and their norms' weights must be f32 in whole vectors of 16 bytes");
  }
  if (!query.rotate || !key.rotate || value.rotate || given(query.slots) || !is(query.y, Format::f32) ||
      !has_dense_rows(query.y) || (whole.q.sizes[2] > 1 && whole.q.strides[2] != query.y.strides[1]) ||
      !lies_in(whole.k, key) || !lies_in(whole.v, value))
    check.fail("it must attend with the rope's query, over the caches that the rope stores into");
  check.f32("the turns", turns, {rope.dimensions > 0 ? rope.dimensions : size, sequences, 1, 1});
  if (!has_aligned_heads(turns) || turns.sizes[0] % 8 != 0) check.fail("a multiple of 8 columns must turn");
}

void RopedAttention::plan(Planner& planner) const {
  const FlashAttention whole = whole_attention();
  const RopeFirst first{token_of(*this), [&] { rope.plan(planner); }};
  plan_attention(planner, attention_of(whole), cells_of(whole), &first);
}

std::vector<jit::Problem> RopedAttention::problems() const {
  AttentionKind kind = kind_of(whole_attention());
  kind.form = Form::roped;
  return {form_problem(kind), attention_problem(kind.key_format, kind.value_format, kind.size), general_problem()};
}

}  // namespace kiln::ops
