// The rules of the nodes that reduce or order a row.
#include "ggml/rules.hpp"
#include "ops/experts/routing.hpp"
#include "ops/reduce/norm.hpp"
#include "ops/reduce/softmax.hpp"
#include "ops/reduce/sum.hpp"

namespace kiln::ggml {
namespace {

void sum_rows(Node& node) {
  const Tensor x = node.source(0);
  node.emit(ops::SumRows{node.result(), x});
}

template <ops::Statistic Statistic>
void norm(Node& node) {
  constexpr int epsilon = 0;
  const Tensor x = node.source(0);
  node.emit(ops::Norm{node.result(), x, Statistic, node.real(epsilon)});
}

void softmax(Node& node) {
  constexpr int scale = 0, max_bias = 1;
  const Tensor x = node.source(0), mask = node.source(1), sinks = node.source(2);
  node.emit(ops::Softmax{{node.result(), x, mask, sinks, node.real(scale), node.real(max_bias)}});
}

void sort(Node& node) {
  constexpr int order = 0, descending = 1;
  require(node.integer(order) == descending, "upwards");
  const Tensor x = node.source(0);
  node.emit(ops::Routing{{.experts = node.result(), .logits = x, .scoring = Scoring::none}});
}

}  // namespace

Rules reduce_rules() {
  return {
      {"SUM_ROWS", sum_rows},
      {"NORM", norm<ops::Statistic::variance>},
      {"RMS_NORM", norm<ops::Statistic::rms>},
      {"L2_NORM", norm<ops::Statistic::length>},
      {"SOFT_MAX", softmax},
      {"ARGSORT", sort},
  };
}

}  // namespace kiln::ggml
