// The index arithmetic of an element-wise kernel that has a permuted input.
//
// A block takes a box: a range in each dimension. In the input's memory the box is a number of *segments*, and in the
// result's a number of *runs*. The 16-byte chunks that cover each segment are copied into shared memory as they are.
// There the box is again a strided tensor, whose strides leave every element at its old place within a chunk.
#pragma once

#include "tile/operand.cuh"

namespace kiln::gpu::view {

constexpr int kBoxThreads = 256;
constexpr int kChunkBytes = 16;

// What is compiled in. Without a box, all of it is 0.
struct BoxShape {
  int run_rank;     // a run spans the dimensions before this
  int segment_end;  // the outermost dimension that a segment spans
  int runs;         // a bit for each dimension along which a box has several runs
  int segments;     // the same for segments
  int long_rows;    // 1 if no vector crosses more than one end of the innermost dimension
};

// A Radix that needs one instruction, for numbers below 2^16 and sizes from 2 to 2^16.
struct SmallRadix {
  u32 size, inverse;

  static KILN_INLINE constexpr SmallRadix of(i64 size) {
    return {static_cast<u32>(size), static_cast<u32>(0xffffffffU / size + 1)};
  }
  [[nodiscard]] KILN_INLINE u32 outer(u32 number) const {
#ifdef __CUDACC__
    return __umulhi(number, inverse);
#else
    return u64{number} * inverse >> 32U;
#endif
  }
  [[nodiscard]] KILN_INLINE u32 inner(u32 number) const { return number - outer(number) * size; }
};

struct BoxSide {
  Radix boxes;
  u32 step;           // from one box to the next
  SmallRadix staged;  // more than the step where runs reach into the next box
  int stride;         // in shared memory, in elements
};

struct BoxExtent {
  SmallRadix chunks_of_a_segment, vectors_of_a_run;
  u32 chunks, vectors;
  u32 segment_unit, run_unit;   // the elements of one step along the outermost dimension of each
  u32 run_alignment;            // runs meet where the element's number is a multiple of this power of two
  u32 chunk_grid, vector_grid;  // the first lane of each starts at a multiple of these many bytes, and elements
  u32 swizzle;                  // a shift that brings down the bits in which neighbouring lanes' addresses differ
  u32 bytes;                    // of one input's box
};

// One block's box. Addresses count bytes from the start of the staged copy.
template <int Rank>
class Box {
 public:
  struct Chunk {
    i64 from;  // bytes from the input's start
    u32 to;
    bool exists;
  };

  // Of the result. Only its elements from `first` to `end` are this box's.
  struct Vector {
    u32 number;
    int first, end;
    u32 in_run, run_offset;
  };

  KILN_INLINE Box(BoxShape shape, const BoxExtent& extent, const BoxSide* sides, const Radix* sizes, const int* strides,
                  int element_bytes, u32 block)
      : shape_(shape), extent_(extent), sides_(sides), strides_(strides), element_bytes_(element_bytes) {
    u32 pitch = 1;
    KILN_UNROLL
    for (int d = 0; d < Rank; d++) {
      const u32 start = (d + 1 < Rank ? sides[d].boxes.inner(block) : block) * sides[d].step;
      block = sides[d].boxes.outer(block);
      left_[d] = sizes[d].size - start;
      if (d == shape.segment_end) segment_length_ = extent.segment_unit * lesser(left_[d], sides[d].staged.size);
      if (d + 1 == shape.run_rank) {
        starts_runs_ = start == 0;
        run_length_ = extent.run_unit * sides[d].step;
        longest_run_ = extent.run_unit * left_[d];
      }
      pitches_[d] = pitch;
      if (d > 0) jumps_[d] = (sides[d].stride - sides[d - 1].staged.size * sides[d - 1].stride) * element_bytes;
      number_ += start * pitch;
      offset_ += static_cast<int>(start) * strides[d];
      pitch *= sizes[d].size;
    }
  }

  // The low bits of the input's address are enough.
  [[nodiscard]] KILN_INLINE Chunk chunk(u32 item, u32 input) const {
    const Place segment = place(shape_.segments, extent_.chunks_of_a_segment.outer(item));
    const u32 start = lead(input) + segment.staged * element_bytes_;
    const u32 skew = (input + static_cast<u32>(segment.offset) * element_bytes_) & (extent_.chunk_grid - 1);
    const int into = static_cast<int>(extent_.chunks_of_a_segment.inner(item) * kChunkBytes - skew);
    return {i64{segment.offset} * element_bytes_ + into, swizzled(start + into),
            item < extent_.chunks && segment.exists && into > -kChunkBytes &&
                into < static_cast<int>(segment_length_ * element_bytes_)};
  }

  // One that has no elements has the number of one that does, so that no load waits behind a branch.
  [[nodiscard]] KILN_INLINE Vector vector(u32 item, u32 width) const {
    const Place run = place(shape_.runs, extent_.vectors_of_a_run.outer(item));
    const u32 spare = extent_.run_alignment - 1;
    const u32 begin = starts_runs_ ? run.number : (run.number + spare) & ~spare;
    const u32 end = lesser((run.number + run_length_ + spare) & ~spare, run.number + longest_run_);
    const u32 number = (begin & (0 - extent_.vector_grid)) + extent_.vectors_of_a_run.inner(item) * width;
    const bool exists = item < extent_.vectors && run.exists && number + width > begin && number < end;
    return {exists ? number : number_ / width * width, static_cast<int>(begin - number),
            exists ? static_cast<int>(end - number) : 0, number - run.number, run.staged};
  }

  // Those of elements that are not this box's are of no use.
  template <int Width>
  KILN_INLINE void find(u32 (&addresses)[Width], const Vector& vector, bool is_whole, u32 input) const {
    const u32 step = sides_[0].stride * element_bytes_;
    const u32 first = lead(input) + vector.run_offset * element_bytes_ + vector.in_run * step;
    const bool in_two_rows = is_whole && shape_.long_rows != 0 && shape_.run_rank > 1;
    const u32 in_first_row = sides_[0].staged.size - sides_[0].staged.inner(vector.in_run);
    const u32 first_row = first + jumps_before(vector.in_run),
              second_row = first + jumps_before(vector.in_run + Width - 1);
    KILN_UNROLL
    for (u32 i = 0; i < Width; i++) {
      const u32 row = !in_two_rows       ? first + jumps_before(vector.in_run + i)
                      : i < in_first_row ? first_row
                                         : second_row;
      addresses[i] = swizzled(row + i * step);
    }
  }

 private:
  // Of a segment's or a run's first element.
  struct Place {
    u32 number;
    int offset;
    u32 staged;
    bool exists;
  };

  [[nodiscard]] KILN_INLINE Place place(u32 dimensions, u32 count) const {
    Place found{number_, offset_, 0, true};
    KILN_UNROLL
    for (int d = 0; d < Rank; d++) {
      if ((dimensions >> d & 1U) == 0) continue;
      const u32 coordinate = dimensions >> d > 1 ? sides_[d].staged.inner(count) : count;
      count = sides_[d].staged.outer(count);
      found.number += coordinate * pitches_[d];
      found.offset += static_cast<int>(coordinate * strides_[d]);
      found.staged += coordinate * sides_[d].stride;
      found.exists &= coordinate < left_[d];
    }
    return found;
  }

  // Where the box's first element is staged.
  [[nodiscard]] KILN_INLINE u32 lead(u32 input) const {
    return (input + static_cast<u32>(offset_) * element_bytes_) % kChunkBytes;
  }

  [[nodiscard]] KILN_INLINE u32 jumps_before(u32 in_run) const {
    u32 sum = 0;
    KILN_UNROLL
    for (int d = 1; d < Rank; d++) {
      if (d >= shape_.run_rank) continue;
      in_run = sides_[d - 1].staged.outer(in_run);
      sum += in_run * jumps_[d];
    }
    return sum;
  }

  // Lanes that gather from neighbouring segments would otherwise meet in one bank.
  [[nodiscard]] KILN_INLINE u32 swizzled(u32 address) const {
    return address ^ (address >> extent_.swizzle & 7U * kChunkBytes);
  }

  BoxShape shape_;
  const BoxExtent& extent_;
  const BoxSide* sides_;
  const int* strides_;
  int element_bytes_;
  u32 left_[Rank] = {}, pitches_[Rank] = {};
  u32 jumps_[Rank] = {};  // what a step along a dimension adds to the address, beyond going on along the one before
  u32 segment_length_ = 0, run_length_ = 0, longest_run_ = 0;
  u32 number_ = 0;
  int offset_ = 0;
  bool starts_runs_ = false;
};

}  // namespace kiln::gpu::view
