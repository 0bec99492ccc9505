// kiln::matmul and kiln::Weights as a program uses them.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "formats/weights.hpp"
#include "jit/engine.hpp"
#include "measure/accuracy.hpp"
#include "measure/random.hpp"
#include "measure/reference.hpp"
#include "ops/matmul_case.hpp"

namespace kiln::test {
namespace {

using measure::Array;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Sets the f16 scale of every Q4_0 block for which `scale_of(block)` gives one.
template <class ScaleOf>
auto with_q4_0_scales(ScaleOf scale_of) {
  return [scale_of](std::vector<std::byte>& bytes) {
    for (std::size_t block = 0; block < bytes.size() / 18; ++block) {
      const std::uint16_t bits = measure::to_f16(scale_of(block));
      std::memcpy(&bytes[18 * block], &bits, sizeof bits);
    }
  };
}

TEST_F(MatmulOnGpu, GivesBackTheBytesOfEveryFormat) {
  for (const Format format : formats()) {
    const WeightsShape shape{format, 21, gpu::round_up(353, block_length(format)), 3};
    const auto bytes = measure::random_weights(shape, 1);
    std::vector<std::byte> back(bytes.size());
    Weights(gpu_->device(), shape, bytes).download(back);
    EXPECT_EQ(back, bytes) << name(format);
  }
}

TEST_F(MatmulOnGpu, RepacksInPlaceByWayOfTheHost) {
  const WeightsShape shape{Format::q4_k, 24, 512, 3};
  const auto bytes = measure::random_weights(shape, 1);
  const Array<std::byte> memory(*gpu_, bytes);
  jit::Engine& engine = *jit::Engine::of(gpu_->device());
  const auto scope = engine.enter();
  void* pinned = nullptr;
  engine.driver().mem_alloc_host(&pinned, bytes.size(), 0);
  std::vector<std::byte> back(bytes.size());
  quant::Repacker(gpu_->device(), gpu_->stream())
      .in_place(shape, memory.data(), static_cast<std::byte*>(pinned))
      .download(back);
  engine.driver().mem_free_host(pinned);
  EXPECT_EQ(back, bytes);
  EXPECT_NE(memory.download(), bytes);
}

TEST_F(MatmulOnGpu, IsRightAtEveryBoundaryOfTheTokenCount) {
  for (const int tokens : {1, 2, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 257}) {
    EXPECT_TRUE(is_right({.shape = {Format::q4_k, 530, 1024}, .tokens = tokens}));
  }
}

TEST_F(MatmulOnGpu, IsRightAtExtremeSizes) {
  EXPECT_TRUE(is_right({.shape = {Format::f32, 1, 1}}));
  EXPECT_TRUE(is_right({.shape = {Format::q4_0, 70001, 32}, .tokens = 3}));
  EXPECT_TRUE(is_right({.shape = {Format::q4_0, 70001, 32}, .tokens = 40}));
  EXPECT_TRUE(is_right({.shape = {Format::q4_0, 17, 1 << 20}, .tokens = 8}));
  EXPECT_TRUE(is_right({.shape = {Format::q4_0, 17, 1 << 20}, .tokens = 40}));  // x is packed in two parts
  EXPECT_TRUE(is_right({.shape = {Format::q4_0, 24, 32}, .tokens = 70000}));
}

TEST_F(MatmulOnGpu, AppliesEveryActivation) {
  for (const auto activation : {Activation::silu, Activation::gelu, Activation::relu, Activation::swiglu_oai}) {
    const auto louder = [](std::vector<float>& x) { std::ranges::for_each(x, [](float& value) { value *= 10; }); };
    EXPECT_TRUE(is_right({.shape = {Format::q4_0, 500, 512}, .tokens = 4, .gate = activation, .change_x = louder}));
  }
}

TEST_F(MatmulOnGpu, TakesScalesFromTheWholeRangeOfF16) {
  for (const int tokens : {2, 40}) {
    for (const float scale : {65504.0F, 0x1p-24F}) {
      EXPECT_TRUE(is_right({.shape = {Format::q4_0, 64, 512},
                            .tokens = tokens,
                            .change_weights = with_q4_0_scales([=](std::size_t) { return scale; })}));
    }
  }
}

TEST_F(MatmulOnGpu, KeepsTinyWeightsExactBesideHugeOnesThatXDoesNotReach) {
  runtime_ = Runtime({.precision = Precision::f16, .log_level = LogLevel::error});
  gpu_.emplace(runtime_.device(0));
  const auto silence_first_k_tile = [](std::vector<float>& x) {
    for (std::size_t row = 0; row < x.size(); row += 512) std::fill_n(&x[row], 256, 0.0F);
  };
  for (const int tokens : {2, 40}) {
    EXPECT_TRUE(
        is_right({.shape = {Format::q4_0, 64, 512},
                  .tokens = tokens,
                  .change_weights = with_q4_0_scales([](std::size_t block) { return block % 16 < 8 ? 1000 : 1e-5F; }),
                  .change_x = silence_first_k_tile}));
  }
}

TEST_F(MatmulOnGpu, KeepsANanAndAnUnknownExpertToTheirOwnSlots) {
  const WeightsShape shape{Format::q4_0, 48, 256, 4};
  const Weights weights(gpu_->device(), shape, measure::random_weights(shape, 1));
  for (const int tokens : {3, 50}) {
    auto x = measure::random_activations(tokens * shape.columns, 1);
    x[shape.columns + 9] = NAN;
    std::vector<std::int32_t> routing(tokens, 3);
    routing[2] = tokens == 3 ? -1 : 4;
    const Array<float> device_x(*gpu_, x);
    const Array<std::int32_t> experts(*gpu_, routing);
    const Array<float> y(*gpu_, std::vector<float>(tokens * shape.rows));
    matmul(weights, {.y = y.data(),
                     .x = device_x.data(),
                     .tokens = tokens,
                     .stream = gpu_->stream(),
                     .experts = experts.data(),
                     .experts_used = 1});
    const auto results = y.download();
    for (std::int64_t i = 0; i < std::ssize(results); ++i) {
      ASSERT_EQ(std::isnan(results[i]), i / shape.rows == 1 || i / shape.rows == 2)
          << tokens << " tokens, element " << i;
    }
  }
}

TEST_F(MatmulOnGpu, ReachesWeightsAndActivationsPastTwoToTheThirtyFirst) {
  const auto& engine = *jit::Engine::of(gpu_->device());
  const auto scope = engine.enter();
  std::size_t free = 0;
  std::size_t total = 0;
  engine.driver().mem_info(&free, &total);
  if (free < 14'000'000'000) GTEST_SKIP() << "needs 14 GB of GPU memory";

  // The last expert's weights lie past 2^31 bytes, and the last token's x and y past 2^31 floats.
  const WeightsShape one{Format::f16, 1024, 1024};
  const WeightsShape all{Format::f16, 1024, 1024, 1030};
  const auto last = measure::random_weights(one, 1);
  std::vector<std::byte> bytes(last.size() * all.matrices);
  std::ranges::copy(last, bytes.end() - std::ssize(last));
  const Weights weights(gpu_->device(), all, bytes);
  const measure::Reference reference(*gpu_, one, last);
  for (const std::int64_t tokens : {3, 1025}) {
    const std::int64_t stride = (std::int64_t{1} << 31) / (tokens - 1) + 4;
    const Array<float> memory(*gpu_, (tokens - 1) * stride + 2048);
    for (std::int64_t token = 0; token < tokens; ++token)
      memory.upload(measure::random_activations(1024, token), token * stride);
    const Array<std::int32_t> experts(*gpu_, std::vector<std::int32_t>(tokens, 1029));
    Matmul product{.y = memory.data() + 1024,
                   .x = memory.data(),
                   .tokens = tokens,
                   .stream = gpu_->stream(),
                   .y_stride = stride,
                   .x_stride = stride};
    const auto expected = reference.multiply(product);
    product.experts = experts.data();
    product.experts_used = 1;
    matmul(weights, product);
    EXPECT_TRUE(
        compare(*gpu_, product.y, expected, 1024, stride).within(measure::tolerance(Precision::f16, Format::f16)))
        << tokens;
  }
}

TEST_F(MatmulOnGpu, WorksWhenFirstUsedInsideACaptureAndAfterScratchHasGrown) {
  const WeightsShape shape{Format::q8_0, 256, 8192};
  const auto bytes = measure::random_weights(shape, 1);
  const Weights weights(gpu_->device(), shape, bytes);
  const measure::Reference reference(*gpu_, shape, bytes);
  const Array<float> x(*gpu_, measure::random_activations(1024 * shape.columns, 1));
  const Array<float> y(*gpu_, 1024 * shape.rows);
  for (const int tokens : {8, 24}) {
    const Matmul product{.y = y.data(), .x = x.data(), .tokens = tokens, .stream = gpu_->stream()};
    const cuda::Graph graph(jit::Engine::of(gpu_->device())->gpu(), gpu_->stream(), [&] { matmul(weights, product); });
    matmul(weights, {.y = y.data(), .x = x.data(), .tokens = 1024, .stream = gpu_->stream()});
    y.poison();
    graph.launch(gpu_->stream());
    const Precision precision = explain(gpu_->device(), {shape, tokens}).precision;
    EXPECT_TRUE(compare(*gpu_, y.data(), reference.multiply(product), shape.rows)
                    .within(measure::tolerance(precision, shape.format)));
  }
}

TEST_F(MatmulOnGpu, RefusesBadArgumentsByName) {
  const WeightsShape shape{Format::q4_0, 32, 64};
  const WeightsShape taller{Format::q4_0, 40, 64};
  const Weights weights(gpu_->device(), shape, measure::random_weights(shape, 1));
  const Weights other(gpu_->device(), taller, measure::random_weights(taller, 1));
  const Array<float> memory(*gpu_, 1024);
  float* x = memory.data();
  float* y = x + 512;
  const auto refusal = [&](const Matmul& product, const char* cause) {
    EXPECT_THAT([&] { matmul(weights, product); }, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  refusal({.y = y}, "x must point");
  refusal({.y = x + 63, .x = x}, "y overlaps x");
  refusal({.y = y, .x = x, .tokens = -1}, "not -1");
  refusal({.y = y, .x = x, .x_stride = 63}, "stride of 63");
  refusal({.y = y, .x = x, .gate = &other}, "the weights' shape");
  refusal({.y = y, .x = x, .experts_used = 2}, "set together");
  EXPECT_THAT([&] { Weights(gpu_->device(), shape, {}); }, ThrowsMessage<Error>(HasSubstr("take 1152 bytes")));
}

}  // namespace
}  // namespace kiln::test
