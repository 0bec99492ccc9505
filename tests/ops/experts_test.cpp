#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/tensors.hpp"

namespace kiln::test {
namespace {

using Experts = OnGpu;

void divide_by_sum(std::vector<double>& values) {
  const double sum = std::accumulate(values.begin(), values.end(), 0.0);
  for (double& v : values) v /= sum;
}

struct Choice {
  std::vector<int> experts;
  std::vector<double> weights;
};

Choice choose(const Routing& routing, const Mirror& logits, const Mirror& bias, std::int64_t token) {
  std::vector<double> scores(logits.sizes()[0]);
  for (std::int64_t e = 0; e < std::ssize(scores); ++e) {
    const double logit = logits({e, token});
    scores[e] = routing.scoring == Scoring::softmax   ? std::exp(logit)
                : routing.scoring == Scoring::sigmoid ? 1 / (1 + std::exp(-logit))
                                                      : logit;
  }
  if (routing.scoring == Scoring::softmax) divide_by_sum(scores);
  Choice choice{std::vector<int>(scores.size()), {}};
  std::iota(choice.experts.begin(), choice.experts.end(), 0);
  const auto key = [&](int e) { return scores[e] + (routing.bias.data != nullptr ? bias({e}) : 0); };
  std::stable_sort(choice.experts.begin(), choice.experts.end(), [&](int a, int b) { return key(a) > key(b); });
  choice.experts.resize(routing.experts.sizes[0]);
  const bool late = routing.scoring == Scoring::softmax_of_chosen;
  for (const int e : choice.experts) choice.weights.push_back(late ? std::exp(scores[e]) : scores[e]);
  if (late || routing.normalize) divide_by_sum(choice.weights);
  return choice;
}

TEST_F(Experts, AreChosenAndWeightedAsEachFamilyOfModelsDoes) {
  const Routing families[] = {
      {.scoring = Scoring::softmax},
      {.scoring = Scoring::softmax, .normalize = true},
      {.scoring = Scoring::sigmoid, .normalize = true, .scale = 2.5},
      {.scoring = Scoring::softmax_of_chosen},
      {.scoring = Scoring::none},
  };
  for (const std::int64_t count : {8, 60, 128, 1024}) {
    for (Routing routing : families) {
      const Mirror logits = random(Format::f32, {count, 5, 1, 1}, Layout::unaligned);
      const Mirror bias = random(Format::f32, {count, 1, 1, 1}, Layout::dense, 0.2);
      Mirror experts = blank(Integer::i32, {6, 5, 1, 1}, Layout::permuted);
      Mirror weights = blank(Format::f32, experts.sizes(), Layout::transposed);
      routing.experts = experts;
      routing.weights = weights;
      routing.logits = logits;
      if (routing.scoring == Scoring::sigmoid) routing.bias = bias;
      routing.stream = stream();
      select_experts(device(), routing);
      const auto of = [&](const Index& i) { return choose(routing, logits, bias, i[1]); };
      EXPECT_TRUE(experts.is([&](const Index& i) { return of(i).experts[i[0]]; }, 0)) << count;
      EXPECT_TRUE(weights.is([&](const Index& i) { return of(i).weights[i[0]] * routing.scale; }, 1e-6)) << count;
    }
  }
}

TEST_F(Experts, AreDistinctAndSortedDespiteTiesAndNans) {
  const double values[] = {1, NAN, 3, 1, -HUGE_VAL, 3, NAN};
  const Mirror logits = blank(Format::f32, {7, 1, 1, 1}).fill([&](const Index& i) { return values[i[0]]; });
  Mirror experts = blank(Integer::i32, logits.sizes());
  select_experts(device(), {.experts = experts, .logits = logits, .scoring = Scoring::none, .stream = stream()});
  experts.fetch();
  EXPECT_THAT(experts.values(), testing::ElementsAre(2, 5, 0, 3, 1, 4, 6));
}

TEST_F(Experts, AreCombinedByTheirWeights) {
  for (const std::int64_t slots : {1, 8, 11}) {
    for (const Layout layout : kLayouts) {
      const Mirror x = random(Format::f32, {520, slots, 3, 2}, layout);
      const Mirror weights = random(Format::f32, {slots, 3, 2, 1}, layout, 0.3);
      const Mirror residual = random(Format::f32, {520, 3, 2, 1}, layout);
      const bool adds = slots != 8;
      combine_experts(device(), residual, x, weights, adds ? Tensor(residual) : Tensor{}, stream());
      const auto expected = [&](const Index& i) {
        double sum = adds ? residual(i) : 0;
        for (std::int64_t s = 0; s < slots; ++s) sum += x({i[0], s, i[1], i[2]}) * weights({s, i[1], i[2]});
        return sum;
      };
      EXPECT_TRUE(Mirror(residual).is(expected, 1e-6)) << slots << " slots, layout " << static_cast<int>(layout);
    }
  }
}

TEST(ExpertArguments, AreRefusedWithTheRule) {
  const auto select = [](std::int64_t used, std::int64_t count) {
    return [=] {
      select_experts(profile_only(),
                     {.experts = imagined(Integer::i32, {used}), .logits = imagined(Format::f32, {count})});
    };
  };
  EXPECT_THAT(select(8, 1025), Refused("past 1024 experts"));
  EXPECT_THAT(select(9, 8), Refused("more slots than"));
  const Tensor y = imagined(Format::f32, {64, 3});
  EXPECT_THAT(
      [&] {
        combine_experts(profile_only(), y, imagined(Format::f32, {64, 8, 3}), y);
      },
      Refused("must be [8, 3, 1, 1]"));
}

}  // namespace
}  // namespace kiln::test
