#include "ops/strided.hpp"

#include "ops/aligned.hpp"

namespace kiln::ops {

view::Strided strided(const Tensor& tensor) {
  view::Strided result{};
  if (!given(tensor)) return result;
  const std::int64_t bytes = block_bytes(tensor.type);
  result.data = static_cast<gpu::u8*>(tensor.data);
  result.element = element_of(tensor);
  result.wide = tensor.strides[0] == bytes && is_aligned(tensor.data, 4 * bytes);
  for (int d = 0; d < 4; ++d) {
    result.sizes[d] = static_cast<int>(tensor.sizes.at(d));
    result.strides[d] = tensor.sizes.at(d) > 1 ? tensor.strides.at(d) : 0;
    result.wide = result.wide && (d == 0 || result.strides[d] % (4 * bytes) == 0);
  }
  return result;
}

view::RowNumbering numbering_of(const Tensor& tensor) {
  return {view::Radix::of(tensor.sizes[1]), view::Radix::of(tensor.sizes[2])};
}

void check_result(const Check& check, const Tensor& y, Types types) {
  check.tensor("y", y, types);
  view::Chunks chunks{};
  if (!is_empty(y)) (void)RowSpace(check, y).in_chunks(chunks, view::Spread::kEach);
}

}  // namespace kiln::ops
