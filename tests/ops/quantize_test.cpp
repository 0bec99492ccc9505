// The digests are of what ggml 0.21's quantize_row_*_ref functions make of these inputs.
#include <cmath>

#include "arch/e4m3.cuh"
#include "measure/random.hpp"
#include "ops/rows/conversion.hpp"
#include "ops/tensors.hpp"

namespace kiln::test {
namespace {

constexpr std::int64_t kColumns = 96;
constexpr std::int64_t kRows = 1024;

/// Each row is of one kind.
std::vector<float> inputs() {
  std::vector<float> values = measure::random_activations(kColumns * kRows, 5);
  for (std::size_t i = 0; i < values.size(); ++i) {
    float& v = values[i];
    switch (i / kColumns % 8) {
      case 0:
        v = std::round(v);
        break;  // equal extremes of either sign, and zeros of either sign
      case 1:
        v = i % 32 == 7 ? 127 : std::round(v * 40) / 2;
        break;  // halfway between levels
      case 2:
        v = std::abs(v) + 3;
        break;
      case 3:
        v *= 1e-6F;
        break;  // a subnormal scale
      case 4:
        v *= 5000;
        break;
      case 5:
        v = i % kColumns < 32 ? v * 0 : i % kColumns < 64 ? -2.5F : v;
        break;
      default:
        break;
    }
  }
  return values;
}

std::uint64_t digest(const std::vector<std::byte>& bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const std::byte byte : bytes) hash = (hash ^ std::to_integer<std::uint64_t>(byte)) * 0x100000001b3;
  return hash;
}

using Quantize = OnGpu;

TEST_F(Quantize, GivesTheBitsOfGgmlsReferenceQuantisers) {
  // ggml leaves the codes of an iq4_nl block of zeros undefined. They count as 0 here.
  const std::pair<Format, std::uint64_t> expected[] = {
      {Format::q4_0, 0xfe2983c5cabfa8aa}, {Format::q4_1, 0xacb276831eff2d7a}, {Format::q5_0, 0x77a7c36d0beae1fd},
      {Format::q5_1, 0xe0ca74f80288a661}, {Format::q8_0, 0x5b218359248b7337}, {Format::iq4_nl, 0xfb7b27893a61723f},
  };
  const std::vector<float> values = inputs();
  for (const Layout layout : {Layout::dense, Layout::unaligned}) {
    const Mirror x = blank(Format::f32, {kColumns, kRows, 1, 1}, layout).fill([&](const Index& i) {
      return values[i[0] + kColumns * i[1]];
    });
    for (const auto& [format, bits] : expected) {
      Mirror y = blank(format, x.sizes(), layout);
      copy(device(), y, x, stream());
      EXPECT_EQ(digest(y.fetch()), bits) << name(format) << ": " << x({0, 6}) << " became " << y({0, 6});
    }
  }
}

TEST_F(Quantize, InRopeGivesTheBitsOfACopy) {
  const Mirror x = random(Format::f32, {288, 3, 7, 1});
  const Mirror positions = blank(Integer::i32, {7, 1, 1, 1}).fill([](const Index& i) { return 1000 * i[0]; });
  const Mirror cells = blank(Integer::i64, {7, 1, 1, 1}).fill([](const Index& i) { return (3 * i[0] + 1) % 7; });
  const Mirror turned = blank(Format::f32, x.sizes());
  for (const Format format : ops::quantizable_formats) {
    Mirror fused = blank(format, x.sizes(), Layout::permuted), copied = blank(format, x.sizes());
    rope(device(), {.parts = {{.y = fused, .x = x, .slots = cells}, {.y = turned, .x = x, .slots = cells}},
                    .positions = positions,
                    .stream = stream()});
    copy(device(), copied, turned, stream());
    EXPECT_EQ(digest(fused.fetch()), digest(copied.fetch())) << name(format);
  }
}

TEST_F(Quantize, ToEightBitFloatsRoundsAsTheHostDoesAndCopiesKeepTheBytes) {
  for (const Layout layout : kLayouts) {
    const Mirror x = random(Format::f32, {77, 5, 3, 1}, layout, 200);
    Mirror y = blank(Format::f8_e4m3, x.sizes(), layout),
           again = blank(Format::f8_e4m3, {77, 3, 5, 1}, Layout::transposed);
    copy(device(), y, x, stream());
    copy(device(), again, y, stream());
    EXPECT_TRUE(
        y.is([&](const Index& i) { return gpu::e4m3_to_float(gpu::float_to_e4m3(static_cast<float>(x(i)))); }, 0));
    EXPECT_EQ(again.fetch(), y.fetch());
  }
}

TEST(EightBitFloats, AreTheNearestWithTiesToEven) {
  for (unsigned code = 0; code < 0x7e; ++code) {
    const float value = gpu::e4m3_to_float(code), middle = (value + gpu::e4m3_to_float(code + 1)) / 2;
    EXPECT_EQ(gpu::float_to_e4m3(-value), code | 0x80);
    EXPECT_EQ(gpu::float_to_e4m3(std::nextafter(middle, 0.F)), code);
    EXPECT_EQ(gpu::float_to_e4m3(middle), code + code % 2);
    EXPECT_EQ(gpu::float_to_e4m3(std::nextafter(middle, HUGE_VALF)), code + 1);
  }
  EXPECT_EQ(gpu::e4m3_to_float(gpu::float_to_e4m3(-HUGE_VALF)), -448);
  EXPECT_TRUE(std::isnan(gpu::e4m3_to_float(gpu::float_to_e4m3(NAN))));
}

}  // namespace
}  // namespace kiln::test
