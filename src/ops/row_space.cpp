#include "ops/row_space.hpp"

#include <algorithm>
#include <bit>

#include "ops/aligned.hpp"

namespace kiln::ops {

using gpu::ceil_div;
using view::Element;
using view::Operand;

Element element_of(const Tensor& tensor) {
  if (is(tensor, Format::f32)) return Element::f32;
  if (is(tensor, Format::f16)) return Element::f16;
  if (is(tensor, Format::bf16)) return Element::bf16;
  if (is(tensor, Integer::i32)) return Element::i32;
  return is(tensor, Integer::i64) ? Element::i64 : Element::block;
}

Operand operand_of(const Tensor& tensor, std::initializer_list<Axis> axes, std::int64_t rows, int vector) {
  // Each axis adds (r / inner) * stride, and takes away (r / (inner * size)) * size * stride.
  std::array<std::pair<std::int64_t, std::int64_t>, Operand::kMaxTerms + 1> jumps{{{1, 0}}};
  const auto add = [&](std::int64_t divisor, std::int64_t jump) {
    if (divisor >= rows) return;
    const auto term =
        std::find_if(jumps.begin(), jumps.end(), [&](auto t) { return t.first == divisor || t.first == 0; });
    *term = {divisor, term->second + jump};
  };
  for (const Axis& axis : axes) {
    if (axis.size == 1) continue;
    add(axis.inner, axis.stride);
    add(axis.inner * axis.size, -axis.size * axis.stride);
  }

  const std::int64_t bytes = block_bytes(tensor.type);
  Operand operand{};
  operand.data = static_cast<gpu::u8*>(tensor.data);
  operand.step = tensor.sizes[0] == 1 ? 0 : tensor.strides[0];
  operand.element = element_of(tensor);
  operand.wide = operand.step == bytes && is_aligned(tensor.data, vector * bytes);
  for (const auto& [divisor, jump] : jumps) {
    operand.wide = operand.wide && jump % (vector * bytes) == 0;
    if (divisor == 1) {
      operand.stride = jump;
    } else if (jump != 0) {
      operand.terms[operand.term_count++] = {view::Divisor::of(divisor), jump};
    }
  }
  return operand;
}

RowSpace::RowSpace(const Check& check, const Tensor& shape, std::int64_t length)
    : check_(check), sizes_(shape.sizes), length_(static_cast<int>(length > 0 ? length : shape.sizes[0])) {
  sizes_[0] /= length_;
  rows_ = check.count("rows", {sizes_[0], sizes_[1], sizes_[2], sizes_[3]});
}

namespace {

/// A tensor whose rows are cut into parts of `length`, in a space with `counts` parts, rows and matrices.
view::Operand cut(const Tensor& tensor, int length, const std::array<std::int64_t, 4>& counts, int rows) {
  const auto& [data, type, sizes, strides] = tensor;
  return operand_of(tensor,
                    {{1, ceil_div<std::int64_t>(sizes[0], length), length / block_length(type) * strides[0]},
                     {counts[0], sizes[1], strides[1]},
                     {counts[0] * counts[1], sizes[2], strides[2]},
                     {counts[0] * counts[1] * counts[2], sizes[3], strides[3]}},
                    rows);
}

}  // namespace

view::Operand RowSpace::repeated(const Tensor& tensor) const {
  return given(tensor) ? cut(tensor, length_, sizes_, rows_) : view::Operand{};
}

view::Operand RowSpace::in_order(const Tensor& tensor) const {
  auto counts = tensor.sizes;
  counts[0] /= length_;
  return cut(tensor, length_, counts, rows_);
}

view::Operand RowSpace::table(const Tensor& table, const Tensor& numbers, view::Lookup& lookup) const {
  Tensor first = table;
  first.sizes[1] = 1;
  view::Operand operand = repeated(first);
  operand.wide = operand.wide && table.strides[1] % (4 * operand.step) == 0;
  lookup = {table.strides[1], table.sizes[1], repeated(one_a_row(numbers))};
  return operand;
}

bool RowSpace::fast(std::initializer_list<const view::Operand*> operands, bool f32) const {
  return length_ % 4 == 0 && std::all_of(operands.begin(), operands.end(), [&](const view::Operand* operand) {
           const bool type_will_do =
               f32 ? operand->element == view::Element::f32 : operand->element != view::Element::i32;
           return operand->data == nullptr || (operand->wide && type_will_do);
         });
}

Launch RowSpace::in_chunks(view::Chunks& chunks, int width, unsigned least, unsigned most) const {
  constexpr unsigned block_threads = view::kRowThreads / 2;
  const unsigned parts = ceil_div(length_, width);
  const unsigned lanes = std::clamp(std::bit_ceil(parts), least, std::min(most, block_threads));
  chunks = {rows_, length_, view::Radix::of(ceil_div(parts, lanes))};
  const unsigned teams = block_threads / lanes;
  const unsigned blocks = check_.count("blocks", {chunks.per_row.size, ceil_div<unsigned>(rows_, teams)});
  return {.grid = blocks, .block = {lanes, teams}};
}

Launch RowSpace::in_teams(int most) const {
  // A team is chosen by the length alone, so a row's result does not depend on how many others there are.
  const int lanes = std::max(ceil_div(length_, 4 * view::kHeldVec4s), std::min(ceil_div(length_, 4), 8));
  return team_launch(rows_, std::min(lanes, most));
}

Launch team_launch(int rows, int lanes) {
  const bool warps = lanes > gpu::kWarpSize;
  const unsigned team = warps ? gpu::round_up(lanes, gpu::kWarpSize) : std::bit_ceil<unsigned>(lanes);
  const unsigned teams = warps ? 1 : view::kRowThreads / 2 / team;
  return {.grid = ceil_div<unsigned>(rows, teams), .block = {team, teams}};
}

Tensor with_longest_rows(Tensor tensor) {
  auto& [data, type, sizes, strides] = tensor;
  if (sizes[0] == block_length(type)) strides[0] = block_bytes(type);
  for (int d = 1; d < 4; ++d) {
    const bool adjoins = sizes[d] == 1 || strides[d] == sizes[0] / block_length(type) * strides[0];
    if (!adjoins || sizes[0] * sizes[d] > largest_count) break;
    sizes[0] *= sizes[d];
    sizes[d] = 1;
  }
  return tensor;
}

}  // namespace kiln::ops
