#include "ops/sort/picked_mask.hpp"

#include "ops/strided.hpp"
#include "sort/picked_mask.cuh"

namespace kiln::ops {

void PickedMask::check() const {
  const Check check("picked_mask");
  check_result(check, y);
  check.tensor("the mask", mask, Types::floats);
  check.shape("the mask", mask, {y.sizes[0], mask.sizes[1], mask.sizes[2], mask.sizes[3]});
  check.repeats("the mask", mask, y.sizes);
  const auto for_each_row = [&](const char* name, const Tensor& tensor, Types types) {
    check.tensor(name, tensor, types);
    check.shape(name, tensor, {tensor.sizes[0], y.sizes[1], y.sizes[2], y.sizes[3]});
  };
  for_each_row("picks", picks, Types::i32);
  if (given(scores)) for_each_row("scores", scores, Types::f32);
  if (given(extras)) for_each_row("extras", extras, Types::i32);
  if (!given(members)) return;
  check.tensor("members", members, Types::i32);
  check.shape("members", members,
              {std::max<std::int64_t>(members.sizes[0], 1), given(scores) ? scores.sizes[0] : members.sizes[1], 1, 1});
  (void)check.count("cells", {members.sizes[0], picks.sizes[0]});
}

void PickedMask::plan(Planner& planner) const {
  if (is_empty(y)) return;
  constexpr std::int64_t shortest_part = 4096;
  const std::int64_t rows = rows_of(y),
                     wanted_parts = std::max<std::int64_t>(planner.profile().multiprocessors / rows, 1);
  const std::int64_t part = gpu::round_up(gpu::ceil_div(y.sizes[0], wanted_parts), shortest_part);
  const std::int64_t parts = gpu::ceil_div(y.sizes[0], part);
  const std::int64_t candidates = given(members) ? members.sizes[1] : (given(scores) ? scores : y).sizes[0];
  planner.launch(view::kPickedMask, {.grid = Dim3(rows * parts), .block = view::kMaxTeam},
                 view::PickedMaskArguments{strided(y), strided(mask), strided(picks), strided(scores), strided(members),
                                           strided(extras), numbering_of(y), view::Radix::of(parts),
                                           static_cast<int>(part), static_cast<int>(candidates)});
}

}  // namespace kiln::ops
