// The rules of the nodes that reduce or order a row.
#include "ggml/rules.hpp"
#include "ops/experts/routing.hpp"
#include "ops/reduce/norm.hpp"
#include "ops/reduce/softmax.hpp"
#include "ops/reduce/sum.hpp"
#include "ops/sort/order.hpp"
#include "ops/sort/picked_mask.hpp"
#include "ops/sort/running_sum.hpp"

namespace kiln::ggml {
namespace {

Tensor as_one_row(const Tensor& dense) { return ops::reshaped(dense, {ops::elements_of(dense), 1, 1, 1}); }

/// For an operation that needs only its result and its source.
template <class Operation>
void of_rows(Node& node) {
  const Tensor x = node.source(0);
  node.emit(Operation{node.result(), x});
}

void mean(Node& node) {
  const Tensor x = node.source(0);
  node.emit(ops::SumRows{node.result(), x, 1 / static_cast<float>(x.sizes[0])});
}

void total(Node& node) {
  const Tensor x = as_one_row(node.dense_source(0));
  node.emit(ops::Total{node.result(), x});
}

void count_equal(Node& node) {
  const Tensor a = as_one_row(node.dense_source(0)), b = as_one_row(node.dense_source(1));
  node.emit(ops::CountEqual{node.result(), a, b});
}

/// A layer norm of each group of channels. The last group may be smaller.
void group_norm(Node& node) {
  constexpr int groups = 0, epsilon = 1;
  const Tensor x = node.dense_source(0), y = node.result();
  require(node.integer(groups) > 0 && ops::is_dense(y) && !ops::is_empty(y), "on these operands");
  const std::int64_t channels = x.sizes[2], each = (channels + node.integer(groups) - 1) / node.integer(groups);
  const auto emit = [&](std::int64_t first, std::int64_t size, std::int64_t count) {
    const auto in_groups = [&](Tensor t) {
      t = ops::sliced(t, 2, first, size);
      t.sizes = {t.sizes[0] * t.sizes[1] * size, 1, count, t.sizes[3]};
      t.strides[2] *= size;
      return t;
    };
    if (size > 0) node.emit(ops::Norm{in_groups(y), in_groups(x), ops::Statistic::variance, node.real(epsilon)});
  };
  emit(0, each, channels / each);
  emit(channels - channels % each, channels % each, 1);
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
  const Tensor x = node.source(0), y = node.result();
  const bool upwards = node.integer(order) != descending;
  // What could be a router's choice is written as one, so that it may fuse.
  const ops::Operation choice = ops::Routing{{.experts = y, .logits = x, .scoring = Scoring::none}};
  node.emit(!upwards && choice.objection().empty() ? choice : ops::Sort{y, x, upwards});
}

void greatest(Node& node) {
  const Tensor x = node.source(0);
  node.emit(ops::TopK{ops::one_a_row(node.result()), x});
}

void picked_mask(Node& node) {
  const Tensor mask = node.source(0), picks = node.source(1), scores = node.source(2), members = node.source(3),
               extras = node.possibly_empty_source(4);
  node.emit(ops::PickedMask{node.result(), mask, picks, scores, members, extras});
}

}  // namespace

Rules reduce_rules() {
  return {
      {"SUM_ROWS", of_rows<ops::SumRows>},
      {"MEAN", mean},
      {"SUM", total},
      {"CUMSUM", of_rows<ops::RunningSum>},
      {"COUNT_EQUAL", count_equal},
      {"GROUP_NORM", group_norm},
      {"NORM", norm<ops::Statistic::variance>},
      {"RMS_NORM", norm<ops::Statistic::rms>},
      {"L2_NORM", norm<ops::Statistic::length>},
      {"SOFT_MAX", softmax},
      {"ARGSORT", sort},
      {"TOP_K", of_rows<ops::TopK>},
      {"ARGMAX", greatest},
      {"TOP_K_MASK", picked_mask},
  };
}

}  // namespace kiln::ggml
