// Numbers the rows of an operation and spreads them over threads.
#pragma once

#include <initializer_list>

#include "ops/check.hpp"
#include "tile/arguments.cuh"

namespace kiln::ops {

namespace view = gpu::view;

[[nodiscard]] view::Element element_of(const Tensor& tensor);

/// Row r of an operation lies (r / inner) % size steps of `stride` bytes along this axis.
struct Axis {
  std::int64_t inner, size, stride;
};

/// It is wide if its rows have no gaps and are aligned to `vector` elements.
[[nodiscard]] view::Operand operand_of(const Tensor& tensor, std::initializer_list<Axis> axes, std::int64_t rows,
                                       int vector = 4);

class RowSpace {
 public:
  /// The rows of `shape`, which is not empty, cut into parts of `length`; by default they stay whole.
  RowSpace(const Check& check, const Tensor& shape, std::int64_t length = 0);

  [[nodiscard]] int rows() const { return rows_; }
  [[nodiscard]] int length() const { return length_; }

  /// A tensor that repeats over the shape. One that is not given reads as zeros.
  [[nodiscard]] view::Operand repeated(const Tensor& tensor) const;

  /// A tensor of any shape with as many elements, in their order. length() divides its rows.
  [[nodiscard]] view::Operand in_order(const Tensor& tensor) const;

  /// The first row of a table, whose outer dimensions repeat, and the look-up that moves it to the row that is meant.
  [[nodiscard]] view::Operand table(const Tensor& table, const Tensor& numbers, view::Lookup& lookup) const;

  /// Whether a fast kernel can take these: any float type if `f32` is false.
  [[nodiscard]] bool fast(std::initializer_list<const view::Operand*> operands, bool f32 = true) const;

  /// Each thread takes `width` elements of a row, and a row has from `least` to `most` threads in a block.
  [[nodiscard]] Launch in_chunks(view::Chunks& chunks, int width, unsigned least = 1,
                                 unsigned most = view::kRowThreads) const;

  /// A team of at most `most` threads for each row.
  [[nodiscard]] Launch in_teams(int most) const;
  [[nodiscard]] bool fits_team(int most) const { return length_ <= most * 4 * view::kHeldVec4s; }

 private:
  Check check_;
  Sizes sizes_;  ///< the first counts parts
  int length_;
  int rows_;
};

/// Teams of a power of two of lanes, several to a block, or of whole warps, one to a block.
[[nodiscard]] Launch team_launch(int rows, int lanes);

/// The same elements, with leading dimensions that lie without a gap joined into one row.
[[nodiscard]] Tensor with_longest_rows(Tensor tensor);

}  // namespace kiln::ops
