// The rules of attention.
#include "ggml/rules.hpp"
#include "ops/attention/attention.hpp"
#include "ops/linear/indexer.hpp"
#include "ops/sort/visible_keys.hpp"

namespace kiln::ggml {
namespace {

/// Whether to gather the keys of each query, which sees at most `visible`. Otherwise, many rows read each key together.
bool is_sparse(const ops::FlashAttention& a, std::int64_t visible) {
  constexpr std::int64_t least_keys = 8192, rows_together = 128, cost_of_gathering = 3, most_queries = 65535;
  if (visible <= 0 || !ops::given(a.mask) || a.mask.sizes[0] < least_keys || a.mask.sizes[2] != 1) return false;
  if (ops::is_empty(a.y) || !ops::Operation(a).objection().empty()) return false;
  const std::int64_t queries = a.q.sizes[1], group = std::max<std::int64_t>(a.q.sizes[2] / a.k.sizes[2], 1);
  const std::int64_t together = std::clamp<std::int64_t>(rows_together / group, 1, queries);
  return a.q.sizes[3] == 1 && queries <= most_queries && a.mask.sizes[0] >= cost_of_gathering * together * visible;
}

/// Each query becomes a sequence of its own, over the cells that it sees.
ops::FlashAttention gathering(Node& node, ops::FlashAttention a, std::int64_t visible) {
  constexpr std::int64_t step = 16;  // of the kernels, in keys
  const ops::Sizes sizes{(visible + step - 1) / step * step, a.q.sizes[1], 1, 1};
  const std::int64_t keys = ops::given(a.cells) ? a.cells.sizes[0] : a.k.sizes[1];
  const ops::VisibleKeys list{node.temporary(Integer::i32, sizes), node.temporary(Format::f16, sizes),
                              ops::sliced(ops::sliced(a.mask, 1, 0, sizes[1]), 0, 0, keys), a.cells};
  node.emit(list);
  const auto by_sequence = [](Tensor t, int queries) {
    std::swap(t.sizes.at(queries), t.sizes[3]);
    std::swap(t.strides.at(queries), t.strides[3]);
    return t;
  };
  a.y = by_sequence(a.y, 2), a.q = by_sequence(a.q, 1), a.mask = by_sequence(list.biases, 1), a.cells = list.cells;
  return a;
}

void attention(Node& node) {
  constexpr int scale = 0, max_bias = 1, softcap = 2, hint_for_sums = 3, hint_of_most_keys = 4;
  node.ignore_parameters({hint_for_sums});
  const Tensor q = node.source(0), k = node.source(1), v = node.source(2), mask = node.source(3),
               sinks = node.source(4), cells = node.dense_source(5);
  const ops::FlashAttention step{node.result(),      q,    k, v, mask, sinks, node.real(scale), node.real(max_bias),
                                 node.real(softcap), cells};
  const int visible = node.integer(hint_of_most_keys);
  node.emit(is_sparse(step, visible) ? gathering(node, step, visible) : step);
}

void indexer(Node& node) {
  const Tensor q = node.source(0), k = node.source(1), weights = node.source(2), mask = node.source(3);
  node.emit(ops::Indexer{node.result(), q, k, weights, mask});
}

}  // namespace

Rules attention_rules() {
  return {
      {"FLASH_ATTN_EXT", attention},
      {"LIGHTNING_INDEXER", indexer},
  };
}

}  // namespace kiln::ggml
