#include <algorithm>
#include <cmath>

#include "ops/chain_reference.hpp"
#include "ops/tensors.hpp"

namespace kiln::test {
namespace {

constexpr double kError = 2e-6;
constexpr Format kFloats[] = {Format::f32, Format::f16, Format::bf16};

class Elementwise : public OnGpu {
 protected:
  /// The steps that take an operand get `first`, then `second`.
  testing::AssertionResult is_right(Mirror y, const Mirror& x, std::vector<Step> steps, const Mirror& first,
                                    const Mirror& second) {
    std::vector<const Mirror*> operands;
    const Mirror* next = &first;
    for (Step& step : steps) {
      operands.push_back(next);
      if (step.op <= Op::swiglu_oai) step.operand = *std::exchange(next, &second);
    }
    elementwise(device(), y, x, steps, stream());
    return y.is(
        [&](const Index& i) {
          double v = x(i);
          for (std::size_t s = 0; s < steps.size(); ++s)
            v = reference({static_cast<ops::Function>(steps[s].op), {}, steps[s].a, steps[s].b}, v, (*operands[s])(i));
          return v;
        },
        kError);
  }
};

TEST_F(Elementwise, ComputesEachOpFromSmallToHugeValues) {
  const Mirror base = random(Format::f32, {512, 5, 1, 1});
  const Mirror x = blank(Format::f32, base.sizes()).fill([&](const Index& i) {
    return base(i) * std::array{1e-4, 1.0, 8.0, 150.0, 1e20}[i[1]];
  });
  const Mirror operand = random(Format::f32, x.sizes(), Layout::dense, 4);
  for (int op = 0; op <= static_cast<int>(Op::tanh); ++op) {
    const Step step{.op = static_cast<Op>(op), .a = 1.702F, .b = 7};
    EXPECT_TRUE(is_right(blank(Format::f32, x.sizes()), x, {step}, operand, operand)) << "op " << op;
  }
}

TEST_F(Elementwise, RunsFusedAndOtherChainsInEveryLayoutAndType) {
  const std::vector<std::vector<Step>> chains{
      {{Op::silu}, {Op::multiply}},
      {{Op::gelu}, {Op::multiply}},
      {{Op::add}, {Op::gelu}},
      {{.op = Op::scale, .a = 0.5}, {Op::tanh}, {.op = Op::scale, .a = 2}},
      {{Op::multiply}, {Op::relu}, {Op::subtract}, {Op::sigmoid}},
  };
  const Index sizes{132, 3, 4, 2};
  for (const Layout layout : kLayouts) {
    for (const Format type : kFloats) {
      const Mirror x = random(type, sizes, layout);
      const Mirror first = random(Format::f32, sizes, layout);
      const Mirror second = random(type, {132, 1, 2, 1});
      for (const auto& chain : chains) {
        EXPECT_TRUE(is_right(blank(type, sizes, layout), x, chain, first, second))
            << "layout " << static_cast<int>(layout) << ", chain " << &chain - chains.data();
      }
    }
  }
}

TEST_F(Elementwise, RepeatsOperandsAlongEveryDimension) {
  const Index sizes{24, 4, 6, 4};
  const Mirror x = random(Format::f32, sizes);
  for (const Index part : {Index{24, 1, 1, 1}, {1, 4, 6, 4}, {1, 1, 1, 1}, {8, 2, 3, 2}, {3, 4, 2, 1}, {24, 2, 6, 2}}) {
    const Mirror operand = random(Format::f32, part, Layout::permuted);
    EXPECT_TRUE(is_right(blank(Format::f32, sizes), x, {{Op::add}}, operand, operand));
    EXPECT_TRUE(is_right(blank(Format::f16, sizes), operand, {}, x, x));
  }
}

TEST_F(Elementwise, TakesRowsOfAnyLengthInPlace) {
  for (const std::int64_t length : {1, 2, 3, 4, 5, 1023, 1024, 1028, 5001}) {
    const Mirror x = random(Format::f32, {length, 3, 1, 1});
    const Mirror operand = random(Format::f32, x.sizes());
    EXPECT_TRUE(is_right(x, x, {{Op::multiply}}, operand, operand));
  }
}

TEST_F(Elementwise, DoesNotHideANan) {
  const Mirror x = blank(Format::f32, {8, 1, 1, 1});
  for (const Op op : {Op::relu, Op::clamp, Op::swiglu_oai, Op::gelu}) {
    EXPECT_TRUE(
        is_right(random(Format::bf16, x.sizes()), x, {{.op = op, .a = 1, .b = 2}}, random(Format::f32, x.sizes()), x));
  }
}

TEST(ElementwiseArguments, AreRefusedWithTheRule) {
  const Tensor t = imagined(Format::f32, {8, 6});
  const auto run = [&](const std::vector<Step>& steps) { return [=] { elementwise(profile_only(), t, t, steps); }; };
  EXPECT_THAT(run({{Op::add}}), Refused("an operand is f32 [0, 0, 0, 0]"));
  EXPECT_THAT(run({{Op::add, imagined(Format::f32, {8, 4})}}), Refused("must divide that of [8, 6, 1, 1]"));
  EXPECT_THAT(run({{Op::add, imagined(Format::q8_0, {32})}}), Refused("must be f32, f16 or bf16"));
  EXPECT_THAT(run({{Op::silu, t}}), Refused("takes none"));
  EXPECT_THAT(run({{static_cast<Op>(static_cast<int>(Op::tanh) + 1)}}), Refused("not one of kiln::Op"));
}

TEST(ElementwiseArguments, ThatAreEmptyNeedNoKernel) {
  const Tensor none = dense(nullptr, Format::f32, {8, 0});
  EXPECT_NO_THROW(elementwise(profile_only(), none, none, {{Op::add, imagined(Format::f32, {8})}}));
}

}  // namespace
}  // namespace kiln::test
