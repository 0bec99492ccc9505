// From blocks to floats, eight weights a thread.
#pragma once

#include "quant/run.cuh"
#include "quant/strips.cuh"
#include "rows/arguments.cuh"
#include "tile/chunks.cuh"

namespace kiln::gpu::view {

KILN_INLINE void store_run(const Row& row, int column, const float (&v)[kRunLength]) {
  store<Access::any>(row, column, {{v[0], v[1], v[2], v[3]}});
  store<Access::any>(row, column + 4, {{v[4], v[5], v[6], v[7]}});
}

// Blocks in the file's layout.
template <class F>
KILN_INLINE void run_decode_blocks(const BlockArguments& args) {
  allow_next_kernel();
  const Place<1, kRunLength> place(args.chunks);
  const Row floats = place.of(args.floats);
  Row blocks = place.of(args.blocks);
  wait_for_previous_kernel();
  if (place.first >= place.length) return;

  if (args.lookup.numbers.data != nullptr) move_to(blocks, args.lookup, look_up(args.lookup, place.row));
  float values[kRunLength] = {};
  if (blocks.length > 0) {
    Run<F> run{};
    if constexpr (kIsFloat<F>) {
      run.fetch_singly(blocks.data + place.first * blocks.step, blocks.step, place.length - place.first);
    } else {
      run.fetch(blocks.data, blocks.step, place.first);
    }
    run.decode(place.first, values);
  }
  store_run(floats, place.first, values);
}

template <class F>
__global__ void __launch_bounds__(kRowThreads) decode_blocks(const BlockArguments args) {
  run_decode_blocks<F>(args);
}

template <class F>
KILN_INLINE void decode_run(const StripRow<F>& row, u32 column, float (&values)[kRunLength]) {
  if constexpr (kHasDigits<F>) return row.block(column).decode_eight(column % F::kLength, values);
  const u32 piece = column / F::kPiece;
  const Header<F> header = row.header(piece);
  // A group that is known only at run time would put the header in local memory.
  Scale scale{};
  KILN_UNROLL
  for (int group = 0; group < F::kPiece / F::kGroup; group++) {
    const Scale own = F::scale(header, piece % 4, group);
    const bool ours = group == column % F::kPiece / F::kGroup;
    scale = {ours ? own.scale : scale.scale, ours ? own.offset : scale.offset};
  }
  if constexpr (kHasCodebook<F>) {
    Octet<F> octet{{}, scale};
    KILN_UNROLL
    for (int i = 0; i < 2 * F::kPiece / 16; i++) {
      if (i / 2 == column % F::kPiece / 16)
        octet.levels[i % 2] = CodebookLevels<F>::of_piece(header, i / 2, column % 16 / 4 + i % 2);
    }
    octet.decode(values);
  } else {
    // Rows are padded to whole pieces, so a whole run can be read.
    KILN_UNROLL
    for (int i = 0; i < kRunLength; i++) values[i] = decode_weight<F>(row.code(column + i), scale);
  }
}

// Rows of repacked weights. `blocks` gives the matrix.
template <class F>
KILN_INLINE void run_decode_strips(const BlockArguments& args) {
  allow_next_kernel();
  const Place<1, kRunLength> place(args.chunks);
  const Row floats = place.of(args.floats), matrix = place.of(args.blocks);
  wait_for_previous_kernel();
  if (place.first >= place.length) return;

  const int number = look_up(args.lookup, place.row);
  float values[kRunLength] = {};
  if (number >= 0) {
    const StripRow<F> row{matrix.data, static_cast<int>(args.lookup.count), place.length, number};
    const u32 column = place.first & -kRunLength;
    __builtin_assume(column < 1U << 30U);
    decode_run(row, column, values);
  }
  store_run(floats, place.first, values);
}

template <class F>
__global__ void __launch_bounds__(kRowThreads) decode_strips(const BlockArguments args) {
  run_decode_strips<F>(args);
}

}  // namespace kiln::gpu::view
