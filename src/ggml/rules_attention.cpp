// The rules of attention.
#include "ggml/rules.hpp"
#include "ops/attention/attention.hpp"
#include "ops/linear/indexer.hpp"

namespace kiln::ggml {
namespace {

void attention(Node& node) {
  constexpr int scale = 0, max_bias = 1, softcap = 2, hint_for_sums = 3, hint_of_most_keys = 4;
  node.ignore_parameters({hint_for_sums, hint_of_most_keys});
  const Tensor q = node.source(0), k = node.source(1), v = node.source(2), mask = node.source(3),
               sinks = node.source(4), cells = node.dense_source(5);
  node.emit(ops::FlashAttention{node.result(), q, k, v, mask, sinks, node.real(scale), node.real(max_bias),
                                node.real(softcap), cells});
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
