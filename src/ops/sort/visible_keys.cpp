#include "ops/sort/visible_keys.hpp"

#include "ops/strided.hpp"
#include "sort/visible_keys.cuh"

namespace kiln::ops {

void VisibleKeys::check() const {
  const Check check("visible_keys");
  const auto rows = [&](const char* name, const Tensor& tensor, Type type, std::int64_t length, std::int64_t count) {
    check.tensor(name, tensor, type == Type{Integer::i32} ? Types::i32 : Types::floats);
    check.shape(name, tensor, {length, count, 1, 1});
    if (tensor.type != type || !has_dense_rows(tensor)) check.fail("its rows are dense, and its masks f16");
  };
  rows("the mask", mask, Format::f16, mask.sizes[0], mask.sizes[1]);
  rows("cells", cells, Integer::i32, cells.sizes[0], mask.sizes[1]);
  rows("biases", biases, Format::f16, cells.sizes[0], mask.sizes[1]);
  if (given(cell_of_key)) rows("the keys' cells", cell_of_key, Integer::i32, mask.sizes[0], 1);
}

void VisibleKeys::plan(Planner& planner) const {
  if (is_empty(cells)) return;
  const auto stretch = static_cast<int>(gpu::ceil_div<std::int64_t>(mask.sizes[0], view::kMaxTeam) * gpu::kWarpSize);
  planner.launch(view::kVisibleKeys, {.grid = Dim3(mask.sizes[1]), .block = view::kMaxTeam},
                 view::VisibleKeysArguments{strided(cells), strided(biases), strided(mask),
                                            static_cast<const int*>(cell_of_key.data), stretch});
}

}  // namespace kiln::ops
