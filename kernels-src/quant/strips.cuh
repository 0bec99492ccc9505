// The repacked layout, which every tuned kernel reads.
//
// A strip is one k-tile of eight rows. Strips are stored k-tile by k-tile, so that a grid which moves along k reads a
// few long runs of memory, and any number of neighbouring rows is one copy. A strip holds its four quarters, then the
// shared headers. A quarter holds one piece of each row: 16-byte units of low bits, then the high bits, then the own
// headers. The last k-tile of a row keeps only the quarters that it needs, so the size is the file's but for padding
// the rows to a multiple of 8 and the columns to a whole piece.
//
// The other formats have no quarters, and their last k-tile is whole. With digits, a strip holds each row's body as it
// is, then the shared headers. With a codebook, each piece is cut into chunks of 16, 8, 4, 2 and 1 bytes, as its size
// has those bits. A strip holds the first chunk of its 32 pieces, then their second, and so on, then the shared
// headers.
#pragma once

#include "quant/codebook.cuh"

namespace kiln::gpu {

constexpr int kStripRows = 8;

// Even rows come first, so that a lane can take rows 2g and 2g + 1 and store their results together.
KILN_INLINE constexpr int position_of_row(int row) { return row / 2 + row % 2 * 4; }
KILN_INLINE constexpr int row_at_position(int position) { return position % 4 * 2 + position / 4; }

// The sizes in bytes, for code that does not know the format's type.
struct StripShape {
  int piece;  // weights
  int quarter_bytes;
  int shared_bytes;
  int high_bits;

  [[nodiscard]] KILN_INLINE constexpr int k_tile() const { return 4 * piece; }
  [[nodiscard]] KILN_INLINE constexpr int bytes(int quarters = 4) const {
    return quarters * quarter_bytes + shared_bytes;
  }
  [[nodiscard]] KILN_INLINE constexpr i64 matrix_bytes(int rows, int columns) const {
    const i64 row_of_strips =
        i64{ceil_div(columns, piece)} * quarter_bytes + i64{ceil_div(columns, k_tile())} * shared_bytes;
    return ceil_div(rows, kStripRows) * row_of_strips;
  }
};

template <class F>
struct Strip {
  static constexpr int kKTile = 4 * F::kPiece;
  static constexpr int kUnits = F::kPiece * F::kLowBits / 128;
  static constexpr int kHighBytes = F::kPiece * F::kHighBits / 8;
  static constexpr int kUnitStride = 16 * kStripRows;
  static constexpr int kHighAt = kUnits * kUnitStride;
  static constexpr int kOwnAt = kHighAt + kStripRows * kHighBytes;
  static constexpr int kQuarterBytes = kHasBitFields<F> ? kOwnAt + kStripRows * Header<F>::kOwnBytes : 0;
  static constexpr int kBodyBytes = kHasCodebook<F> ? 4 * Header<F>::kOwnBytes : F::kBody.bytes;
  static constexpr int kSharedAt = 4 * kQuarterBytes + kStripRows * kBodyBytes;
  static constexpr int kBytes = kSharedAt + kStripRows * Header<F>::kSharedBytes;
  static_assert(kBytes == kStripRows * kKTile / F::kLength * F::kBytes, "repacking keeps the size");
  static_assert(kQuarterBytes % 16 == 0 && kBytes % 16 == 0, "bulk copies and vector loads need this");

  static constexpr StripShape shape() { return {F::kPiece, kQuarterBytes, kBytes - 4 * kQuarterBytes, F::kHighBits}; }

  static KILN_INLINE int quarters(int columns, int k_tile) {
    return lesser(4, ceil_div(columns, F::kPiece) - 4 * k_tile);
  }
  static KILN_INLINE int bytes(int quarters) { return kBytes - (4 - quarters) * kQuarterBytes; }
  static KILN_INLINE i64 offset(int strips, int k_tile, int strip, int quarters) {
    return i64{k_tile} * strips * kBytes + i64{strip} * bytes(quarters);
  }

  // Where the parts of a piece lie. Rows are rotated so that two rows of four quarters fall in different banks.
  static KILN_INLINE int rotated(int position, int quarter) {
    return (position + (2 - kQuarterBytes / 16) * quarter) & 7;
  }
  static KILN_INLINE int low_at(int position, int quarter) {
    return kHasBitFields<F> ? quarter * kQuarterBytes + 16 * rotated(position, quarter) : position * kBodyBytes;
  }
  static KILN_INLINE int high_at(int position, int quarter) {
    return quarter * kQuarterBytes + kHighAt + kHighBytes * rotated(position, quarter);
  }
  static KILN_INLINE int own_at(int position, int quarter) {
    return quarter * kQuarterBytes + kOwnAt + Header<F>::kOwnBytes * position;
  }
  static KILN_INLINE int shared_at(int position) { return kSharedAt + Header<F>::kSharedBytes * position; }

  // With a codebook: where a piece's chunk of `size` bytes begins, in the piece and in the strip.
  static KILN_INLINE constexpr int chunk_in_piece(int size) { return Header<F>::kOwnBytes & -(2 * size); }
  static KILN_INLINE constexpr int chunk_at(int piece, int size) {
    return 4 * kStripRows * chunk_in_piece(size) + piece * size;
  }
  static KILN_INLINE constexpr int byte_at(int piece, int byte) {
    int size = 16;
    while (byte >= chunk_in_piece(size) + (Header<F>::kOwnBytes & size)) size /= 2;
    return chunk_at(piece, size) + byte - chunk_in_piece(size);
  }

  // Where weight i of a piece has its `bits` bits, counted through the units. A word holds four neighbouring weights of
  // each 16, one in a byte, so a shift and a mask give an int8 fragment, or two f16 fragments.
  static KILN_INLINE constexpr int bit_of_weight(int i, int bits) {
    const int plane = i / 16 * bits, word = i / 4 % 4, byte = byte_of_weight(i);
    if (kIsFloat<F>) return i * bits;
    if (bits == 1) return word % 2 * 32 + byte * 8 + word / 2 * 4 + plane;
    return plane / 8 * 128 + word * 32 + byte * 8 + plane % 8;
  }
};

// One row of a repacked matrix, read weight by weight. It answers as a BlockRow does.
template <class F>
struct StripRow {
  using S = Strip<F>;
  const u8* matrix;
  int rows, columns, row;

  [[nodiscard]] KILN_INLINE CodedBlock<F> block(int column) const {
    return {strip(column / F::kPiece) + S::low_at(position(), 0), strip(column / F::kPiece) + S::shared_at(position())};
  }

  [[nodiscard]] KILN_INLINE u32 code(int column) const {
    if constexpr (kHasDigits<F>) return block(column).code(column % F::kLength);
    if constexpr (kHasCodebook<F>) {
      const u32 levels =
          CodebookLevels<F>::of_piece(header(column / F::kPiece), column % F::kPiece / 16, column / 4 % 4);
      return levels >> (8 * byte_of_weight(column)) & 0xffU;
    }
    const int piece = column / F::kPiece, i = column % F::kPiece, low = S::bit_of_weight(i, F::kLowBits);
    const u8* from = strip(piece);
    u32 bits = field(from + S::low_at(position(), piece % 4) + low / 128 * S::kUnitStride, low % 128, F::kLowBits);
    if constexpr (F::kHighBits > 0) {
      bits |= field(from + S::high_at(position(), piece % 4), S::bit_of_weight(i, F::kHighBits), F::kHighBits)
              << F::kLowBits;
    }
    return bits;
  }

  [[nodiscard]] KILN_INLINE Header<F> header(int piece) const {
    const u8* from = strip(piece);
    Header<F> result{gather_bytes<Header<F>::kSharedBytes>(from + S::shared_at(position())), {}};
    KILN_UNROLL
    for (int i = 0; i < Header<F>::kOwnBytes; i++) {
      const int at = kHasCodebook<F> ? S::byte_at(4 * position() + piece % 4, i) : S::own_at(position(), piece % 4) + i;
      result.own.words[i / 4] |= u32{from[at]} << (8 * (i % 4));
    }
    return result;
  }

 private:
  [[nodiscard]] KILN_INLINE int position() const { return position_of_row(row % kStripRows); }
  [[nodiscard]] KILN_INLINE const u8* strip(int piece) const {
    return matrix + S::offset(ceil_div(rows, kStripRows), piece / 4, row / kStripRows, S::quarters(columns, piece / 4));
  }
  static KILN_INLINE u32 field(const u8* unit, int bit, int width) {
    return reinterpret_cast<const u32*>(unit)[bit / 32] >> (bit % 32) & ~0U >> (32 - width);
  }
};

}  // namespace kiln::gpu
