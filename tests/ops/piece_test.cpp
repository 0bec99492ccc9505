// How the products' lanes load and decode repacked weights, and how other kernels read the file's, run on the host.
#include "ops/quad_on_host.hpp"
// The stand-ins above must come before the kernels' headers.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <vector>

#include "formats/list.hpp"
#include "formats/table.hpp"
#include "measure/random.hpp"
#include "quant/piece.cuh"
#include "quant/run.cuh"

namespace kiln::test {
namespace {

using gpu::u32;
using gpu::u8;

/// One strip of random weights.
template <class F>
class OneStrip {
 public:
  static constexpr int rows = gpu::kStripRows, columns = gpu::Strip<F>::kKTile;
  using Piece = gpu::Piece<F>;

  explicit OneStrip(Format format) : file_(measure::random_weights({format, rows, columns, 1}, 1)) {
    decode(format, file_, expected);
    const gpu::RepackArguments job{reinterpret_cast<const u8*>(file_.data()),
                                   strip_.data(),
                                   nullptr,
                                   std::ssize(file_) / rows,
                                   std::ssize(strip_),
                                   rows,
                                   columns};
    for (int lane = 0; lane < gpu::kWarpSize; ++lane) gpu::repack_share<F>(job, 0, 0, 0, lane);
  }

  [[nodiscard]] std::vector<float> as_floats() const {
    return by_lanes([&](int position, int lane, float* row) {
      const Piece piece = loaded(position, lane);
      for (int vec4 = 0; vec4 < Piece::kVec4s; ++vec4) {
        const gpu::float4 v = piece.floats(vec4, F::scale(piece.header, lane, 4 * vec4 / F::kGroup));
        std::ranges::copy(std::array{v.x, v.y, v.z, v.w}, &row[lane * F::kPiece + 4 * vec4]);
      }
    });
  }

  [[nodiscard]] std::vector<float> as_levels() const {
    return by_lanes([&](int position, int lane, float* row) {
      const Piece piece = loaded(position, lane);
      for (int vec4 = 0; vec4 < Piece::kVec4s; ++vec4) put(piece.levels(vec4), piece, lane, vec4, row);
    });
  }

  [[nodiscard]] std::vector<float> as_transposed_levels() const {
    return by_lanes([&](int position, int lane, float* row) {
      Piece piece{};
      piece.load_transposed(strip_.data(), position, lane, 4);
      for (int quarter = 0; quarter < 4; ++quarter) {
        Piece owner{};
        owner.header = gpu::StripRow<F>{strip_.data(), rows, columns, gpu::row_at_position(position)}.header(quarter);
        u32 levels[Piece::kPlanes];
        if constexpr (gpu::kHasBitFields<F>) piece.load_quarter(0, strip_.data(), position, lane, quarter);
        piece.next_transposed_levels(quarter, lane, levels);
        for (int plane = 0; plane < Piece::kPlanes; ++plane) put(levels[plane], owner, quarter, 4 * plane + lane, row);
      }
    });
  }

  [[nodiscard]] std::vector<float> as_runs() const {
    std::vector<float> values;
    for (u32 column = 0; column < expected.size(); column += gpu::view::kRunLength) {
      gpu::view::Run<F> run{};
      run.fetch(reinterpret_cast<const u8*>(file_.data()), F::kBytes, column);
      float eight[gpu::view::kRunLength];
      run.decode(column, eight);
      values.insert(values.end(), std::begin(eight), std::end(eight));
    }
    return values;
  }

  std::vector<float> expected = std::vector<float>(std::size_t{rows} * columns);

 private:
  template <class Lane>
  static std::vector<float> by_lanes(const Lane& lane_of_row) {
    std::vector<float> values(std::size_t{rows} * columns, NAN);
    for (int row = 0; row < rows; ++row)
      gpu::Quad::run(
          [&](int lane) { lane_of_row(gpu::position_of_row(row), lane, &values[std::size_t{columns} * row]); });
    return values;
  }

  [[nodiscard]] Piece loaded(int position, int lane) const {
    Piece piece{};
    piece.load(strip_.data(), gpu::PiecePlace<F>::of(0, position, lane).in_registers());
    return piece;
  }

  static void put(u32 levels, const Piece& owner, int quarter, int vec4, float* row) {
    const gpu::Scale scale = F::scale(owner.header, quarter, 4 * vec4 / F::kGroup);
    for (int i = 0; i < 4; ++i) {
      const float level = gpu::signed_byte(levels, gpu::byte_of_weight(i));
      row[quarter * F::kPiece + 4 * vec4 + i] = level * scale.scale + scale.offset;
    }
  }

  std::vector<std::byte> file_;
  alignas(16) std::array<u8, gpu::Strip<F>::kBytes> strip_{};
};

TEST(Piece, DecodesToTheWeightsOfTheFileInEachFormThatAKernelTakes) {
  quant::for_each_format([]<class F>(F /*type*/, Format format, auto... /*names*/) {
    SCOPED_TRACE(name(format));
    const OneStrip<F> strip(format);
    EXPECT_EQ(strip.as_floats(), strip.expected);
    if constexpr (!gpu::kIsFloat<F>) {
      EXPECT_EQ(strip.as_runs(), strip.expected);
      EXPECT_EQ(strip.as_levels(), strip.expected);
      EXPECT_EQ(strip.as_transposed_levels(), strip.expected);
    }
  });
}

}  // namespace
}  // namespace kiln::test
