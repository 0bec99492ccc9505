#include "ops/attention/attention.hpp"

#include "ops/attention/launch.hpp"
#include "ops/attention/operands.hpp"
#include "ops/check.hpp"

namespace kiln::ops {
namespace {

AttentionShape shape_of(const FlashAttention& a) {
  return {.queries = a.q.sizes[1],
          .keys = given(a.cells) ? a.cells.sizes[0] : a.k.sizes[1],
          .heads = static_cast<int>(a.q.sizes[2]),
          .kv_heads = static_cast<int>(a.k.sizes[2]),
          .head_size = static_cast<int>(a.k.sizes[0]),
          .value_size = static_cast<int>(a.v.sizes[0]),
          .sequences = static_cast<int>(a.q.sizes[3]),
          .key_format = std::get<Format>(a.k.type),
          .value_format = std::get<Format>(a.v.type)};
}

}  // namespace

AttentionCells cells_of(const FlashAttention& a) {
  return {static_cast<const int*>(a.cells.data), static_cast<int>(a.k.sizes[1])};
}

Attention attention_of(const FlashAttention& a) {
  // A stride that is never taken must not spoil the alignment.
  const auto strides = [](const Tensor& tensor, int token = 1, int head = 2) {
    const auto along = [&](int d) { return tensor.sizes.at(d) > 1 ? tensor.strides.at(d) : 0; };
    return AttentionStrides{along(token), along(head), along(3)};
  };
  Attention operation{.shape = shape_of(a),
                      .y = static_cast<float*>(a.y.data),
                      .q = static_cast<float*>(a.q.data),
                      .k = a.k.data,
                      .v = a.v.data,
                      .y_strides = strides(a.y, 2, 1),
                      .q_strides = strides(a.q),
                      .k_strides = strides(a.k),
                      .v_strides = strides(a.v),
                      .scale = a.scale,
                      .softcap = a.softcap,
                      .alibi_max_bias = a.max_bias};
  if (given(a.mask)) {
    operation.mask = {a.mask.data, static_cast<int>(a.mask.sizes[2]), static_cast<int>(a.mask.sizes[3]),
                      strides(a.mask)};
  }
  operation.sinks = static_cast<float*>(a.sinks.data);
  return operation;
}

std::vector<jit::Problem> FlashAttention::problems() const {
  const AttentionKind kind = kind_of(attention_of(*this), cells_of(*this));
  std::vector all{attention_problem(kind.key_format, kind.value_format, kind.size, kind.shorter_values)};
  if (kind.form != gpu::attention::Form::any) all.push_back(form_problem(kind));
  return all;
}

void FlashAttention::check() const {
  const Check check("attention");
  check.tensor("y", y, Types::f32);
  check.tensor("q", q, Types::f32);
  check.tensor("k", k, Types::formats);
  check.tensor("v", v, Types::formats);
  const std::int64_t caches = given(cells) ? 1 : q.sizes[3], keys = shape_of(*this).keys;
  check.shape("k", k, {q.sizes[0], k.sizes[1], k.sizes[2], caches});
  check.shape("v", v, {y.sizes[0], k.sizes[1], k.sizes[2], caches});
  if (given(cells) && !(is(cells, Integer::i32) && is_dense(cells) && cells.sizes == Sizes{keys, q.sizes[3], 1, 1} &&
                        given(mask) && !is_empty(k)))
    check.fail(
        "the cells must be dense i32 with a row for each sequence, and need a mask and a cache that is not empty");
  if (!has_dense_rows(y) || !has_dense_rows(q) || !has_dense_rows(k) || !has_dense_rows(v))
    check.fail("the rows of y, q, k and v must have no gaps");
  if (given(sinks) && !is_dense_f32(sinks)) check.fail("the sinks must be dense f32");
  if (given(mask) &&
      !(is(mask, Format::f16) && has_dense_rows(mask) && mask.sizes[0] >= keys && mask.sizes[1] >= q.sizes[1]))
    check.fail("the mask must be f16, with a dense row for each query");
  const Attention operation = attention_of(*this);
  const AttentionShape shape = checked(operation.shape);
  if (shape.queries > 0) (void)operands_of(operation, shape);
}

void FlashAttention::plan(Planner& planner) const { plan_attention(planner, attention_of(*this), cells_of(*this)); }

}  // namespace kiln::ops
