#include <cmath>

#include "measure/random.hpp"
#include "ops/tensors.hpp"

namespace kiln::test {
namespace {

constexpr Format kFloats[] = {Format::f32, Format::f16, Format::bf16};

using Copy = OnGpu;

std::function<double(const Index&)> in_order(const Mirror& x) {
  return [next = x.values().data()](const Index&) mutable { return *next++; };
}

TEST_F(Copy, ConvertsBetweenAllFloatTypesAndLayouts) {
  const Index sizes{36, 19, 3, 2};
  for (const Format from : kFloats) {
    for (const Layout source : kLayouts) {
      const Mirror x = random(from, sizes, source);
      for (const Format to : kFloats) {
        for (const Layout result : kLayouts) {
          Mirror y = blank(to, sizes, result);
          copy(device(), y, x, stream());
          EXPECT_TRUE(y.is(x, 0)) << name(from) << " " << static_cast<int>(source) << " " << static_cast<int>(result);
        }
      }
    }
  }
}

TEST_F(Copy, KeepsTheOrderOfElementsBetweenShapes) {
  for (const Layout source : kLayouts) {
    const Mirror x = random(Format::f32, {12, 5, 7, 3}, source);
    for (const Index sizes : {Index{1260, 1, 1, 1}, {7, 3, 12, 5}, {20, 9, 1, 7}}) {
      for (const Layout result : kLayouts) {
        Mirror y = blank(Format::f32, sizes, result);
        copy(device(), y, x, stream());
        EXPECT_TRUE(y.is(in_order(x), 0)) << static_cast<int>(source) << " " << static_cast<int>(result);
      }
    }
  }
}

TEST_F(Copy, RoundsToTheNearestEvenAndTruncatesToIntegers) {
  const auto converted = [&](Type from, const std::vector<double>& values, Type to) {
    Mirror y = blank(to, {std::ssize(values), 1, 1, 1});
    copy(device(), y, blank(from, y.sizes()).fill([&](const Index& i) { return values[i[0]]; }), stream());
    y.fetch();
    return y.values();
  };
  using testing::ElementsAre;
  EXPECT_THAT(converted(Format::f32, {2049, 2051, 1e6, 0x1p-24}, Format::f16),
              ElementsAre(2048, 2052, HUGE_VAL, 0x1p-24));
  EXPECT_THAT(converted(Format::f32, {257, 259, -257.5, 3.4e38}, Format::bf16), ElementsAre(256, 260, -258, HUGE_VAL));
  EXPECT_THAT(converted(Format::f32, {2.9, -2.9, 1e9, 0}, Integer::i32), ElementsAre(2, -2, 1e9, 0));
  EXPECT_THAT(converted(Integer::i32, {-7, 16777217, 0, 1}, Format::f32), ElementsAre(-7, 16777216, 0, 1));
}

TEST_F(Copy, KeepsEveryBitWithinOneType) {
  for (const Type type : std::initializer_list<Type>{Format::f32, Format::f16, Format::bf16, Format::q4_0, Format::q4_k,
                                                     Format::mxfp4, Integer::i32, Integer::i64}) {
    Mirror x = blank(type, {256, 9, 3, 1}, Layout::permuted);
    Mirror y = blank(type, x.sizes());
    std::vector<std::byte> bytes = x.fetch();
    // Half of these are 0x7f or 0xff, which makes signalling NaNs.
    for (std::size_t i = 0; i < bytes.size(); ++i)
      bytes[i] = static_cast<std::byte>(i % 2 == 0 ? i * 37 / 2 : i / 2 * 64 + 63);
    x.assign(bytes);
    copy(device(), y, x, stream());
    EXPECT_TRUE(y.fetch() == bytes);
  }
}

class Rows : public OnGpu {
 protected:
  /// Distinct within dimension 0 if it is no longer than `count`, a prime. The second and third are outside the table.
  Mirror numbers(Integer type, Index sizes, std::int64_t count) {
    return blank(type, sizes, Layout::unaligned).fill([=](const Index& i) {
      if (i[0] == 1) return std::int64_t{-1};
      if (i[0] == 2) return type == Integer::i64 ? std::int64_t{1} << 32 : count;
      return (i[0] * 5 + i[1] + 3 * i[2]) % count;
    });
  }

  static double looked_up(const Mirror& table, const Mirror& rows, const Index& i) {
    const auto row = static_cast<std::int64_t>(rows({i[1], i[2], i[3], 0}));
    return row >= 0 && row < table.sizes()[1] ? table({i[0], row, i[2], i[3]}) : 0;
  }
};

class RowsOf : public Rows, public testing::WithParamInterface<Format> {
 protected:
  static std::int64_t columns() {
    return block_length(GetParam()) == 1 ? 301 : (256 / block_length(GetParam()) + 3) * block_length(GetParam());
  }
};

TEST_P(RowsOf, AViewAreDecodedExactly) {
  for (const Layout layout : kLayouts) {
    const Mirror table = random(GetParam(), {columns(), 11, 2, 2}, layout);
    const Mirror rows = numbers(layout == Layout::dense ? Integer::i64 : Integer::i32, {7, 2, 2, 1}, 11);
    Mirror y = blank(Format::f32, {columns(), 7, 2, 2}, layout);
    get_rows(device(), y, table, rows, stream());
    EXPECT_TRUE(y.is([&](const Index& i) { return looked_up(table, rows, i); }, 0)) << static_cast<int>(layout);
    Mirror all = blank(Format::f32, table.sizes());
    copy(device(), all, table, stream());
    EXPECT_TRUE(all.is(table, 0));
  }
}

TEST_P(RowsOf, RepackedWeightsAreDecodedExactly) {
  Mirror table = random(GetParam(), {columns(), 19, 2, 1});
  const Weights weights(device(), {GetParam(), 19, columns(), 2}, table.fetch());
  const Mirror rows = numbers(Integer::i32, {19, 2, 1, 1}, 19);
  Mirror y = blank(Format::f32, table.sizes(), Layout::permuted);
  get_rows(y, weights, rows, stream());
  EXPECT_TRUE(y.is([&](const Index& i) { return looked_up(table, rows, i); }, 0));
}

INSTANTIATE_TEST_SUITE_P(, RowsOf, testing::ValuesIn(formats().begin(), formats().end()),
                         [](const auto& test) { return std::string(name(test.param)); });

TEST_F(Rows, ThatAreSetLeaveTheOthersAlone) {
  for (const Format type : kFloats) {
    for (const Layout layout : kLayouts) {
      for (const std::int64_t columns : {1, 64}) {
        const Mirror before = random(type, {columns, 11, 4, 2}, layout);
        const Mirror x = random(Format::f32, {columns, 7, 4, 2}, layout);
        const Mirror rows = numbers(Integer::i64, {7, 2, 1, 1}, 11);
        set_rows(device(), before, x, rows, stream());
        const auto expected = [&](const Index& i) {
          for (std::int64_t row = 0; row < 7; ++row) {
            if (rows({row, i[2], i[3], 0}) == static_cast<double>(i[1])) return x({i[0], row, i[2], i[3]});
          }
          return before(i);
        };
        EXPECT_TRUE(Mirror(before).is(expected, 0)) << static_cast<int>(layout);
      }
    }
  }
}

TEST_F(Rows, AreQuantisedOnTheirWayIntoATableAsByACopy) {
  for (const Format format : {Format::q8_0, Format::q4_0, Format::q5_1}) {
    const Mirror before = random(format, {160, 11, 2, 1}, Layout::unaligned);
    const Mirror x = random(Format::f32, {160, 7, 2, 1}, Layout::permuted);
    const Mirror rows = numbers(Integer::i64, {7, 1, 1, 1}, 11);
    Mirror quantized = blank(format, x.sizes());
    copy(device(), quantized, x, stream());
    quantized.fetch();
    set_rows(device(), before, x, rows, stream());
    const auto expected = [&](const Index& i) {
      for (std::int64_t row = 0; row < 7; ++row) {
        if (rows({row, 0, 0, 0}) == static_cast<double>(i[1])) return quantized({i[0], row, i[2], 0});
      }
      return before(i);
    };
    EXPECT_TRUE(Mirror(before).is(expected, 0));
  }
}

TEST_F(Rows, AreAddedToEachExpertsResult) {
  for (const Layout layout : kLayouts) {
    const Mirror table = random(Format::f32, {72, 11, 1, 1}, layout);
    const Mirror x = random(Format::f32, {72, 4, 5, 1}, layout);
    const Mirror rows = numbers(Integer::i32, {4, 5, 1, 1}, 11);
    Mirror y = blank(Format::f32, x.sizes());
    add_rows(device(), y, x, table, rows, stream());
    EXPECT_TRUE(y.is([&](const Index& i) { return x(i) + looked_up(table, rows, i); }, 1e-7));
  }
}

TEST(RowsArguments, AreRefusedWithTheRule) {
  const Device device = profile_only();
  const Tensor x = imagined(Format::f32, {256, 3});
  const Tensor rows = imagined(Integer::i32, {3});
  EXPECT_THAT(
      [&] {
        copy(device, imagined(Format::q4_k, {256, 3}), x);
      },
      Refused("cannot convert f32 [256, 3, 1, 1] to q4_k"));
  EXPECT_THAT([&] { copy(device, imagined(Format::f16, {256, 2}), x); }, Refused("differ in size"));
  EXPECT_THAT([&] { copy(device, imagined(Format::mxfp4, {32}), imagined(Format::mxfp4, {32})); },
              Refused("even number of bytes"));
  EXPECT_THAT([&] { get_rows(device, x, imagined(Format::f16, {128, 9}), rows); }, Refused("must be [256, 9, 1, 1]"));
  EXPECT_THAT([&] { get_rows(device, x, x, imagined(Format::f32, {3})); }, Refused("must be i32 or i64"));
  EXPECT_THAT([&] { set_rows(device, x, x, imagined(Integer::i64, {4})); }, Refused("rows is i64 [4, 1, 1, 1]"));
}

}  // namespace
}  // namespace kiln::test
