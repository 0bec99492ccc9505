// The repacking that the GPU does, run on the host.
#include "quant/repack.cuh"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "formats/list.hpp"
#include "formats/weights.hpp"
#include "measure/random.hpp"
#include "platform/text.hpp"

namespace kiln::test {
namespace {

using Bytes = std::vector<gpu::u8>;

constexpr int guard_bytes = 4096;

/// A format's device code, behind plain functions.
struct Repacker {
  Format format;
  gpu::PieceSize (*share)(const gpu::RepackArguments& job, int matrix, int k_tile, int strip, int lane);
  float (*weight)(const gpu::u8* matrix, int rows, int columns, int row, int column);
};

template <class F>
float weight_in_strips(const gpu::u8* matrix, int rows, int columns, int row, int column) {
  const gpu::StripRow<F> from{matrix, rows, columns, row};
  const int piece = column / F::kPiece;
  return gpu::decode_weight<F>(from.code(column),
                               F::scale(from.header(piece), piece % 4, column % F::kPiece / F::kGroup));
}

std::vector<Repacker> repackers() {
  std::vector<Repacker> all;
  quant::for_each_format([&]<class F>(F /*type*/, Format format, auto... /*names*/) {
    all.push_back({format, gpu::repack_share<F>, weight_in_strips<F>});
  });
  return all;
}

/// Two matrices of random bytes, repacked between guards.
struct Repacked {
  static constexpr int matrices = 2;

  /// `filler` is what lies around the file's bytes, and in the strips beforehand.
  Repacked(const Repacker& repacker, int row_count, int column_count, gpu::u8 filler)
      : info(quant::info_of(repacker.format)),
        rows(row_count),
        columns(column_count),
        row_size(static_cast<gpu::i64>(row_bytes(info.format, columns))),
        matrix_size(info.strip.matrix_bytes(rows, columns)),
        file(guard_bytes + row_size * rows * matrices + guard_bytes, filler),
        strips(guard_bytes + matrix_size * matrices + guard_bytes, filler) {
    std::mt19937 random(rows + columns);
    std::generate(file.begin() + guard_bytes, file.end() - guard_bytes, [&] { return static_cast<gpu::u8>(random()); });
    const gpu::RepackArguments job{
        &file[guard_bytes], &strips[guard_bytes], nullptr, row_size, matrix_size, rows, columns};
    for (int which = 0; which < matrices; ++which) {
      for (int k_tile = 0; k_tile * info.strip.k_tile() < columns; ++k_tile) {
        for (int strip = 0; strip * gpu::kStripRows < rows; ++strip) {
          for (int lane = 0; lane < gpu::kWarpSize; ++lane) repacker.share(job, which, k_tile, strip, lane);
        }
      }
    }
  }

  [[nodiscard]] const gpu::u8* matrix(int which) const { return &strips[guard_bytes + which * matrix_size]; }
  [[nodiscard]] std::span<const std::byte> file_row(int which, int row) const {
    return std::as_bytes(std::span(file).subspan(guard_bytes + row_size * (which * rows + row), row_size));
  }

  const quant::FormatInfo& info;
  int rows, columns;
  gpu::i64 row_size, matrix_size;
  Bytes file, strips;
};

class Repacking : public ::testing::TestWithParam<Repacker> {
 protected:
  /// One block, each number of pieces in the last k-tile, and lengths that end inside a piece.
  static std::vector<std::pair<int, int>> shapes() {
    const int block = block_length(GetParam().format);
    std::vector<std::pair<int, int>> all;
    for (const auto& [rows, columns] :
         {std::pair{1, 1}, {7, 96}, {8, 256}, {9, 259}, {3, 288}, {17, 384}, {2, 433}, {16, 480}, {5, 2880}}) {
      all.emplace_back(rows, gpu::round_up(columns, block));
    }
    return all;
  }
};

TEST_P(Repacking, GivesBackTheBytesOfTheFile) {
  for (const auto& [rows, columns] : shapes()) {
    const Repacked repacked(GetParam(), rows, columns, 0xff);
    for (int index = 0; index < Repacked::matrices * rows; ++index) {
      const auto original = repacked.file_row(index / rows, index % rows);
      std::vector<std::byte> expected(guard_bytes + original.size() + guard_bytes);
      std::vector<std::byte> restored = expected;
      std::ranges::copy(original, &expected[guard_bytes]);
      repacked.info.restore_row(reinterpret_cast<const std::byte*>(repacked.matrix(index / rows)), rows, columns,
                                index % rows, &restored[guard_bytes]);
      ASSERT_TRUE(restored == expected) << "row " << index << " of " << rows << " x " << columns;
    }
  }
}

TEST_P(Repacking, DecodesToTheSameBitsAsTheFile) {
  for (const auto& [rows, columns] : shapes()) {
    const Repacked repacked(GetParam(), rows, columns, 0xff);
    std::vector<float> expected(columns);
    for (int index = 0; index < Repacked::matrices * rows; ++index) {
      decode(GetParam().format, repacked.file_row(index / rows, index % rows), expected);
      for (int column = 0; column < columns; ++column) {
        const float found = GetParam().weight(repacked.matrix(index / rows), rows, columns, index % rows, column);
        // Of two NaNs, which one a sum keeps is the host compiler's choice.
        if (std::isnan(found) && std::isnan(expected[column])) continue;
        ASSERT_EQ(gpu::as_bits(found), gpu::as_bits(expected[column]))
            << "row " << index << ", column " << column << " of " << rows << " x " << columns;
      }
    }
  }
}

TEST_P(Repacking, WritesAllOfTheStripsFromTheMatricesAloneAndNothingOutside) {
  for (const auto& [rows, columns] : shapes()) {
    SCOPED_TRACE(text::cat(rows, " x ", columns));
    const Repacked in_zeros(GetParam(), rows, columns, 0);
    const Repacked in_ones(GetParam(), rows, columns, 0xff);
    EXPECT_TRUE(std::equal(in_zeros.matrix(0), in_zeros.matrix(Repacked::matrices), in_ones.matrix(0)));
    for (const Repacked* repacked : {&in_zeros, &in_ones}) {
      const Bytes& strips = repacked->strips;
      EXPECT_EQ(std::count(strips.begin(), strips.begin() + guard_bytes, repacked->file[0]), guard_bytes);
      EXPECT_EQ(std::count(strips.end() - guard_bytes, strips.end(), repacked->file[0]), guard_bytes);
    }
  }
}

TEST_P(Repacking, BoundsTheLengthOfEachPieceClosely) {
  const quant::FormatInfo& info = quant::info_of(GetParam().format);
  const int columns = std::max(info.strip.k_tile(), info.block_length);
  const auto row_size = static_cast<gpu::i64>(row_bytes(info.format, columns));
  double all_bounds = 0, all_squares = 0;
  for (int seed = 0; seed < 20; ++seed) {
    const std::vector<std::byte> file = measure::random_weights({info.format, 1, columns}, seed);
    Bytes strips(info.strip.matrix_bytes(1, columns));
    std::vector<float> weights(columns);
    decode(info.format, file, weights);
    const gpu::RepackArguments job{
        reinterpret_cast<const gpu::u8*>(file.data()), strips.data(), nullptr, row_size, 0, 1, columns};
    for (int quarter = 0; quarter < 4; ++quarter) {
      const auto piece = std::span(weights).subspan(std::size_t{1} * quarter * info.strip.piece, info.strip.piece);
      const double squares = std::inner_product(piece.begin(), piece.end(), piece.begin(), 0.0);
      const double bound = GetParam().share(job, 0, 0, 0, quarter).squares;
      EXPECT_GE(bound, squares * (1 - 1e-5));
      all_bounds += bound, all_squares += squares;
    }
  }
  EXPECT_LE(all_bounds, 16 * all_squares);
}

TEST_P(Repacking, KeepsTheSizeOfTheFileForRoundShapes) {
  const quant::FormatInfo& info = quant::info_of(GetParam().format);
  for (const auto& [rows, columns] : {std::pair{8, 256}, {14336, 4096}, {2880, 2880}, {1 << 22, 1 << 20}}) {
    if (columns % info.block_length != 0) continue;
    EXPECT_EQ(info.strip.matrix_bytes(rows, columns), rows * row_bytes(info.format, columns))
        << rows << " x " << columns;
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, Repacking, ::testing::ValuesIn(repackers()),
                         [](const auto& run) { return std::string(name(run.param.format)); });

quant::Gain gain_of(Format format, const std::vector<float>& peaks) {
  return quant::gain_for(quant::info_of(format), peaks);
}

TEST(Gain, IsThePowerOfTwoThatBringsThePeakClosestBelowTheLargestF16) {
  for (const Format format : {Format::f32, Format::bf16, Format::q4_0, Format::q4_k, Format::mxfp4}) {
    for (const float peak : {0x1p-80F, 6e-8F, 0.01F, 1.0F, 32752.0F, 65504.0F, 65505.0F, 0x1p100F}) {
      const quant::Gain gain = gain_of(format, {peak / 2, peak, 0});
      EXPECT_EQ(gain.value, std::ldexp(1.0F, std::ilogb(gain.value))) << peak;
      EXPECT_LE(peak * gain.value, 65504) << peak;
      EXPECT_GT(2 * peak * gain.value, 65504) << peak;
      EXPECT_FALSE(gain.too_wide) << peak;
    }
  }
}

TEST(RowLength, IsThatOfTheLongestMatrixUnlessItIsExtremeOrFarAboveTheUsual) {
  constexpr gpu::u32 strips = 100;
  const auto k_tile = [](float largest, float usual) {
    return gpu::RowSquares{gpu::as_bits(largest), strips * (gpu::as_bits(usual) >> 23U)};
  };
  const auto of = [](const std::vector<gpu::RowSquares>& squares) {
    return quant::row_length_for({Format::q4_k, std::int64_t{8} * strips, 512, std::ssize(squares) / 2}, squares);
  };
  EXPECT_EQ(of({k_tile(9, 4), k_tile(16, 4), k_tile(1, 1), k_tile(1, 1)}), 5);
  EXPECT_EQ(of({k_tile(1e4, 1), k_tile(1, 1)}), 0) << "one long row";
  EXPECT_EQ(of({k_tile(1e4, 1e4), k_tile(1e4, 1e4), k_tile(1, 1), k_tile(1, 1)}), 0) << "one large expert";
  for (const float extreme : {0.F, 1e-20F, 1e20F, INFINITY, NAN})
    EXPECT_EQ(of({k_tile(extreme, extreme), k_tile(0, 0)}), 0) << extreme;
}

TEST(Gain, LeavesF16WeightsAndZerosAsTheyAre) {
  for (const quant::Gain& gain : {gain_of(Format::f16, {6e-8F, 65504}), gain_of(Format::q4_0, {0, 0})}) {
    EXPECT_EQ(gain.value, 1);
    EXPECT_FALSE(gain.too_wide);
  }
}

TEST(Gain, FindsKTilesThatDifferTooMuchForF16) {
  for (const Format format : {Format::f32, Format::bf16, Format::q8_0, Format::q6_k, Format::mxfp4}) {
    EXPECT_FALSE(gain_of(format, {1, 0.01F}).too_wide) << name(format);
    EXPECT_TRUE(gain_of(format, {1, 1e-9F}).too_wide) << name(format);
  }
}

TEST(Gain, StaysANormalFloatAtTheEndsOfTheRange) {
  for (const float peak : {0x1p-149F, 0x1p-126F, 0x1p127F}) {
    const quant::Gain gain = gain_of(Format::f32, {peak});
    EXPECT_TRUE(std::isnormal(gain.value) && std::isnormal(1 / gain.value)) << peak;
    EXPECT_TRUE(gain.too_wide) << peak;
  }
}

}  // namespace
}  // namespace kiln::test
