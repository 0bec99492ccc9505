// From a file's blocks to strips and back. The host compiles this too.
#pragma once

#include "quant/blocks.cuh"
#include "quant/strips.cuh"

namespace kiln::gpu {

// Of one k-tile of a matrix, and zero at first. A strip counts by the largest PieceSize::squares of a row in it.
struct RowSquares {
  u32 largest;    // its bits
  u32 exponents;  // the sum of all strips' biased ones, for their geometric mean
};

struct RepackArguments {
  const u8* blocks;  // whole matrices
  u8* strips;
  u32* peaks;  // [matrix][k-tile], zero at first: the bits of the largest finite magnitude() there
  i64 row_bytes, matrix_bytes;
  int rows, columns;
  i64 source_matrix_bytes = rows * row_bytes;
  const int* sources = nullptr;   // [matrix]: which of `blocks` it is, or -1 for none. Without them, the same
  RowSquares* squares = nullptr;  // optional: [matrix][k-tile]
};

// What the gain must keep within f16's range. An offset is added after the scale has been cut down by kHalfUnit.
template <class F>
KILN_INLINE u32 magnitude(Scale scale) {
  const auto finite_bits = [](float value) {
    const u32 bits = as_bits(value) & 0x7fffffffU;
    return bits < 0x7f800000U ? bits : 0;
  };
  return greater(finite_bits(scale.scale), finite_bits(scale.offset * (2 * kHalfUnit<F>)));
}

// No weight with this scale lies further from zero.
template <class F>
KILN_INLINE float largest_weight(Scale scale) {
  const auto size = [](float value) { return as_float(as_bits(value) & 0x7fffffffU); };
  if constexpr (F::kCoding == Coding::linear) {
    const u32 last_code = (1U << (F::kLowBits + F::kHighBits)) - 1;
    return greater(size(decode_weight<F>(0, scale)), size(decode_weight<F>(last_code, scale)));
  } else {
    return size(scale.scale) * F::kLargestLevel;
  }
}

struct PieceSize {
  u32 peak = 0;       // the largest magnitude()
  float squares = 0;  // at least the sum of the weights' squares

  template <class F>
  KILN_INLINE void add_float(float weight) {
    peak = greater(peak, magnitude<F>({weight, 0}));
    squares += weight * weight;
  }

  template <class F>
  static KILN_INLINE PieceSize of(const Header<F>& header, int quarter) {
    PieceSize size;
    KILN_UNROLL
    for (int group = 0; group < F::kPiece / F::kGroup; group++) {
      const Scale scale = F::scale(header, quarter, group);
      size.peak = greater(size.peak, magnitude<F>(scale));
      size.squares += F::kGroup * largest_weight<F>(scale) * largest_weight<F>(scale);
    }
    return size;
  }
};

// Writes one piece. What lies outside `from` becomes zero.
template <class F>
KILN_INLINE PieceSize repack_piece(const BlockRow<F>& from, int piece, int position, u8* strip) {
  using S = Strip<F>;
  const int quarter = piece % 4;
  const Header<F> header = from.columns > 0 ? from.header(piece) : Header<F>{};
  u32 low[4 * S::kUnits] = {}, high[4] = {};
  PieceSize size;
  if constexpr (!kIsFloat<F>) size = PieceSize::of(header, quarter);
  KILN_UNROLL
  for (int i = 0; i < F::kPiece; i++) {
    const int column = piece * F::kPiece + i, low_bit = S::bit_of_weight(i, F::kLowBits);
    const u32 code = column < from.columns ? from.code(column) : 0;
    low[low_bit / 32] |= (code & ~0U >> (32 - F::kLowBits)) << (low_bit % 32);
    if constexpr (F::kHighBits > 0) {
      const int high_bit = S::bit_of_weight(i, F::kHighBits);
      high[high_bit / 32] |= code >> F::kLowBits << (high_bit % 32);
    }
    if constexpr (kIsFloat<F>) size.add_float<F>(decode_weight<F>(code, {}));
  }

  const auto words_at = [&](int offset) { return reinterpret_cast<u32*>(strip + offset); };
  KILN_UNROLL
  for (int i = 0; i < 4 * S::kUnits; i++)
    words_at(S::low_at(position, quarter) + i / 4 * S::kUnitStride)[i % 4] = low[i];
  KILN_UNROLL
  for (int i = 0; i < S::kHighBytes / 4; i++) words_at(S::high_at(position, quarter))[i] = high[i];
  KILN_UNROLL
  for (int i = 0; i < Header<F>::kOwnBytes; i++) strip[S::own_at(position, quarter) + i] = header.own.byte(i);
  KILN_UNROLL
  for (int i = 0; i < Header<F>::kSharedBytes && quarter == 0; i++)
    strip[S::shared_at(position) + i] = header.shared.byte(i);
  return size;
}

// As repack_piece(), for a format with digits, whose bytes only move. Each of a row's four lanes moves a quarter of
// them.
template <class F>
KILN_INLINE PieceSize move_piece(const BlockRow<F>& from, int piece, int position, u8* strip) {
  using S = Strip<F>;
  const int quarter = piece % 4;
  const bool inside = from.columns > 0;
  const CodedBlock<F> block = from.block(piece * F::kPiece);
  for (int i = quarter; i < S::kBodyBytes; i += 4) strip[S::low_at(position, 0) + i] = inside ? block.body[i] : 0;
  KILN_UNROLL
  for (int i = 0; i < Header<F>::kSharedBytes && quarter == 0; i++)
    strip[S::shared_at(position) + i] = inside ? block.shared.byte(i) : 0;
  return inside ? PieceSize::of(block.header(), quarter) : PieceSize{};
}

// With a codebook: which block of a row, and which byte of it, has byte `index` of a k-tile's shared header.
template <class F>
struct SharedByte {
  int block, at;

  KILN_INLINE SharedByte(int k_tile, int index) {
    constexpr int kAt = F::kShared.at, kBytes = F::kShared.bytes;
    block = k_tile * (Strip<F>::kKTile / F::kLength) + index / kBytes, at = kAt + index % kBytes;
  }
};

// As repack_piece(), for a format with a codebook.
template <class F>
KILN_INLINE PieceSize reorder_piece(const BlockRow<F>& from, u32 piece, int position, u8* strip) {
  using S = Strip<F>;
  constexpr u32 kPieces = F::kLength / F::kPiece;
  const int blocks = from.columns / F::kLength, quarter = piece % 4;
  Header<F> header{};
  KILN_UNROLL
  for (int i = 0; i < Header<F>::kSharedBytes; i++) {
    const SharedByte<F> place(piece / 4, i);
    const u32 byte = place.block < blocks ? from.bytes[i64{place.block} * F::kBytes + place.at] : 0;
    header.shared.words[i / 4] |= byte << (8 * (i % 4));
    if (quarter == 0) strip[S::shared_at(position) + i] = byte;
  }
  if (piece < blocks * kPieces) {
    const u8* block = from.bytes + i64{piece / kPieces} * F::kBytes;
    for_each_field<F>(piece % kPieces, [&](u32 in_block, u32 in_piece, u32 width) {
      const u32 bits = bits_at(block, in_block, width);
      header.own.words[in_piece / 32] |= bits << (in_piece % 32);
      if (in_piece % 32 + width > 32) header.own.words[in_piece / 32 + 1] |= bits >> (32 - in_piece % 32);
    });
  }
  KILN_UNROLL
  for (int i = 0; i < Header<F>::kOwnBytes; i++) strip[S::byte_at(4 * position + quarter, i)] = header.own.byte(i);
  return PieceSize::of(header, quarter);
}

// Lane `lane` of 32 does its share of one strip of one matrix.
template <class F>
KILN_INLINE PieceSize repack_share(const RepackArguments& job, int matrix, int k_tile, int strip, int lane) {
  using S = Strip<F>;
  const int position = lane / 4, row = strip * kStripRows + row_at_position(position);
  const int quarters = S::quarters(job.columns, k_tile);
  const int source = job.sources != nullptr ? job.sources[matrix] : matrix;
  if (source < 0 || (kHasBitFields<F> && lane % 4 >= quarters)) return {};
  const BlockRow<F> from{job.blocks + source * job.source_matrix_bytes + lesser(row, job.rows - 1) * job.row_bytes,
                         row < job.rows ? job.columns : 0};
  u8* to = job.strips + matrix * job.matrix_bytes + S::offset(ceil_div(job.rows, kStripRows), k_tile, strip, quarters);
  if constexpr (kHasBitFields<F>) {
    return repack_piece(from, 4 * k_tile + lane % 4, position, to);
  } else if constexpr (kHasCodebook<F>) {
    return reorder_piece(from, 4 * k_tile + lane % 4, position, to);
  } else {
    return move_piece(from, 4 * k_tile + lane % 4, position, to);
  }
}

// The inverses, into a row of zeros.
template <class F>
void restore_blocks(const StripRow<F>& from, u8* to) {
  for (int column = 0; column < from.columns; column += F::kLength, to += F::kBytes) {
    const CodedBlock<F> block = from.block(column);
    for (int i = 0; i < F::kBody.bytes; i++) to[F::kBody.at + i] = block.body[i];
    for (int i = 0; i < F::kShared.bytes; i++) to[F::kShared.at + i] = block.shared.byte(i);
  }
}

KILN_INLINE void put_bits(u8* to, i64 bit, u32 value) {
  for (u64 rest = u64{value} << (bit % 8); rest != 0; rest >>= 8U, bit += 8) to[bit / 8] |= static_cast<u8>(rest);
}

template <class F>
void restore_order(const StripRow<F>& from, u8* to) {
  constexpr int kPieces = F::kLength / F::kPiece;
  for (int piece = 0; piece * F::kPiece < from.columns; piece++) {
    const Header<F> header = from.header(piece);
    for_each_field<F>(piece % kPieces, [&](u32 in_block, u32 in_piece, u32 width) {
      put_bits(to + i64{piece / kPieces} * F::kBytes, in_block,
               bits_at(reinterpret_cast<const u8*>(header.own.words), in_piece, width));
    });
    for (int i = 0; i < Header<F>::kSharedBytes; i++) {
      const SharedByte<F> place(piece / 4, i);
      if (place.block == piece / kPieces) to[i64{place.block} * F::kBytes + place.at] = header.shared.byte(i);
    }
  }
}

template <class F>
void restore_fields(const StripRow<F>& from, u8* to) {
  for (int column = 0; column < from.columns; column++) {
    const u32 code = from.code(column) ^ F::kFlip;
    put_bits(to, BlockRow<F>::low_bit(column), code & ~0U >> (32 - F::kLowBits));
    if constexpr (F::kHighBits > 0) put_bits(to, BlockRow<F>::high_bit(column), code >> F::kLowBits);
  }
  for (int piece = 0; piece * F::kPiece < from.columns; piece++) {
    const Header<F> header = from.header(piece);
    for (int i = 0; i < Header<F>::kSharedBytes; i++)
      put_bits(to, 8 * BlockRow<F>::shared_byte(piece, i), header.shared.byte(i));
    // Padding's header is zero, so nothing is written past the row.
    for (int i = 0; i < Header<F>::kOwnBytes; i++)
      put_bits(to, 8 * BlockRow<F>::own_byte(piece, i), header.own.byte(i));
  }
}

}  // namespace kiln::gpu
