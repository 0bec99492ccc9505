#include "ops/recurrent/states.hpp"

#include "ops/strided.hpp"

namespace kiln::ops {

void States::list(Operands& operands) const {
  constexpr unsigned in_cache = beside_result * 2;
  operands.reads({&table}, in_cache);
  operands.reads({&rows});
  operands.writes(last, in_cache | beside_result);
  operands.writes(spare, beside_result);
}

void States::check(const Check& check, std::int64_t size, std::int64_t sequences) const {
  constexpr std::int64_t most_sequences = 65535;  // a side of a grid
  if (sequences > most_sequences) check.fail("it takes up to 65535 sequences");
  check.f32("the table of states", table,
            {size, given(rows) ? std::max<std::int64_t>(table.sizes[1], 1) : sequences, 1, 1});
  check.f32("the last states", last, {size, sequences, std::max<std::int64_t>(last.sizes[2], 1), 1});
  if (given(spare)) check.f32("the spare states", spare, {size, sequences, 1, 1});
  if (!has_dense_rows(table) || !has_dense_rows(last) || (given(spare) && !has_dense_rows(spare)))
    check.fail("a state must have no gaps");
  if (!given(rows)) return;
  check.tensor("rows", rows, Types::i32);
  if (rows.sizes != Sizes{sequences, 1, 1, 1} || !is_dense(rows))
    check.fail("rows must be dense, with one for each sequence");
}

bool States::are_aligned() const {
  return strided(table).wide && strided(last).wide && (!given(spare) || strided(spare).wide);
}

view::StateArguments States::plan(Planner& planner) const {
  if (!given(table)) return {};
  constexpr std::int64_t bytes = sizeof(float), most_blocks = 16;
  const view::StateArguments arguments{.table = static_cast<float*>(table.data),
                                       .rows = static_cast<int*>(rows.data),
                                       .spare = static_cast<float*>(spare.data),
                                       .last = static_cast<float*>(last.data),
                                       .row_stride = table.strides[1] / bytes,
                                       .spare_stride = spare.strides[1] / bytes,
                                       .sequence_stride = last.strides[1] / bytes,
                                       .snapshot_stride = last.strides[2] / bytes,
                                       .row_count = static_cast<int>(table.sizes[1]),
                                       .size = static_cast<int>(table.sizes[0]),
                                       .snapshots = static_cast<int>(last.sizes[2]),
                                       .wide = are_aligned()};
  if (given(spare)) {
    const std::int64_t blocks =
        std::min(gpu::ceil_div<std::int64_t>(table.sizes[0], 4L * view::kRowThreads), most_blocks);
    planner.launch(view::kRescueStates, {.grid = Dim3(blocks, last.sizes[1]), .block = view::kRowThreads}, arguments);
  }
  return arguments;
}

}  // namespace kiln::ops
