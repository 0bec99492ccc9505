// Every rung that this GPU can run, on the shapes and values that break such kernels.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "measure/random.hpp"
#include "ops/matmul_case.hpp"

namespace kiln::test {
namespace {

using Family = ops::Method::Family;

class MatmulRungs : public MatmulOnGpu, public testing::WithParamInterface<Format> {
 protected:
  /// The nearest length from `columns` up that the format allows.
  static WeightsShape shape(int rows, int columns, int matrices = 1) {
    return {GetParam(), rows, gpu::round_up(columns, block_length(GetParam())), matrices};
  }

  void expect_right_on_every_rung(const std::vector<MatmulCase>& cases) {
    for (const ops::Method& method : runnable_methods(GetParam(), gpu_->device().profile())) {
      for (const MatmulCase& product : cases) {
        if (method.family == Family::library && product.experts_used > 0) continue;
        EXPECT_TRUE(is_right(product, method));
      }
    }
  }
};

TEST_P(MatmulRungs, MultiplyRaggedSizes) {
  expect_right_on_every_rung({{.shape = shape(301, 2880), .tokens = 7},
                              {.shape = shape(272, 95), .tokens = 131, .padding = 3},
                              {.shape = shape(40, 5000), .tokens = 1, .padding = 4}});
}

TEST_P(MatmulRungs, FuseBiasGateAndResidual) {
  expect_right_on_every_rung(
      {{.shape = shape(290, 384), .tokens = 37, .bias = true, .residual = true},
       {.shape = shape(141, 1120), .tokens = 37, .bias = true, .gate = Activation::silu, .residual = true}});
}

TEST_P(MatmulRungs, FollowARoutingOfExperts) {
  expect_right_on_every_rung({{.shape = shape(136, 320, 5), .tokens = 90, .experts_used = 2, .bias = true},
                              {.shape = shape(72, 256, 9),
                               .tokens = 3,
                               .experts_used = 3,
                               .x_per_expert = true,
                               .bias = true,
                               .gate = Activation::swiglu_oai}});
}

TEST_P(MatmulRungs, GiveZerosForTheExpertMinusOne) {
  const auto spoil_first_token = [](std::vector<float>& x) { x[0] = NAN; };
  expect_right_on_every_rung(
      {{.shape = shape(141, 320, 5), .tokens = 40, .experts_used = 2, .bias = true, .padding = 1, .skip_every = 3},
       {.shape = shape(72, 256, 9),
        .tokens = 3,
        .experts_used = 3,
        .x_per_expert = true,
        .bias = true,
        .gate = Activation::swiglu_oai,
        .skip_every = 2,
        .change_x = spoil_first_token},
       {.shape = shape(64, 256, 2), .tokens = 20, .experts_used = 1, .skip_every = 1}});
}

TEST_P(MatmulRungs, KeepHugeAndTinyActivationsInRange) {
  const auto times = [](float factor) {
    return [factor](std::vector<float>& x) {
      for (float& value : x) value *= factor;
    };
  };
  expect_right_on_every_rung({{.shape = shape(64, 512), .tokens = 5, .change_x = times(1e30F)},
                              {.shape = shape(64, 512), .tokens = 5, .change_x = times(1e-30F)},
                              {.shape = shape(64, 512), .tokens = 5, .change_x = times(0)},
                              {.shape = shape(64, 512), .tokens = 5, .change_x = [](std::vector<float>& x) {
                                 std::fill_n(&x[64], 32, 3000.0F);
                               }}});
}

TEST_P(MatmulRungs, ScaleEachTokenByItself) {
  const auto each_twice_the_last = [](std::vector<float>& x) {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::ldexp(x[i], static_cast<int>(i / 512) - 35);
  };
  expect_right_on_every_rung({{.shape = shape(64, 512), .tokens = 70, .change_x = each_twice_the_last}});
}

INSTANTIATE_TEST_SUITE_P(Formats, MatmulRungs, testing::ValuesIn(formats().begin(), formats().end()),
                         [](const auto& test) { return std::string(name(test.param)); });

TEST_F(MatmulOnGpu, RunsAGeneratedEpilogueOnEveryRung) {
  using enum ops::Function;
  const ops::Chain soft_cap{{.function = scale, .a = 0.5F}, {tanh}, {.function = scale, .a = 2, .b = 0.25F}};
  for (const ops::Method& method : runnable_methods(Format::q8_0, gpu_->device().profile())) {
    for (const int tokens : {3, 70}) {
      EXPECT_TRUE(is_right({.shape = {Format::q8_0, 130, 512}, .tokens = tokens, .epilogue = soft_cap}, method));
    }
    EXPECT_TRUE(is_right(
        {.shape = {Format::q8_0, 64, 512}, .bias = true, .gate = Activation::silu, .epilogue = soft_cap}, method));
  }
}

TEST_F(MatmulOnGpu, TheCublasRungTakesALargeMatrixInSlices) {
  for (const ops::Method& method : runnable_methods(Format::q4_k, gpu_->device().profile())) {
    if (method.family != Family::library) continue;
    for (const bool bias : {false, true}) {
      EXPECT_TRUE(is_right({.shape = {Format::q4_k, 16404, 4096}, .tokens = 2, .bias = bias}, method));
    }
  }
}

TEST_F(MatmulOnGpu, SumsPastTheRangeOfF16OnEveryRung) {
  const auto ones = [](std::vector<std::byte>& bytes) {
    const std::uint16_t one = measure::to_f16(1);
    for (std::size_t at = 0; at < bytes.size(); at += sizeof one) std::memcpy(&bytes[at], &one, sizeof one);
  };
  for (const ops::Method& method : runnable_methods(Format::f16, gpu_->device().profile())) {
    EXPECT_TRUE(is_right({.shape = {Format::f16, 32, 4096},
                          .tokens = 9,
                          .change_weights = ones,
                          .change_x = [](std::vector<float>& x) { std::ranges::fill(x, 32.0F); }},
                         method));
  }
}

}  // namespace
}  // namespace kiln::test
