#include "ops/matmul/packed_y.hpp"

#include <bit>

#include "ops/aligned.hpp"
#include "ops/matmul/family.hpp"
#include "ops/matmul/product.hpp"

namespace kiln::ops {

std::size_t PackedReader::bytes(std::int64_t positions) const {
  return positions * (columns * sizeof(gpu::u16) + sizeof(float));
}

gpu::PackedY PackedReader::in(void* memory, std::int64_t positions) const {
  auto* const image = static_cast<gpu::u8*>(memory);
  return {image, reinterpret_cast<float*>(image + positions * columns * sizeof(gpu::u16)), static_cast<int>(positions),
          std::countr_zero(static_cast<unsigned>(piece))};
}

std::optional<PackedReader> packed_reader(Planner& planner, const void* y, std::int64_t columns, std::int64_t rows) {
  const Product* next = planner.successor() != nullptr ? planner.successor()->as<Product>() : nullptr;
  if (next == nullptr || !next->owns_x || next->x.data != y || !is_aligned(y, 16) || !is_dense(next->x) ||
      next->x.sizes[0] != columns || rows_of(next->x) != rows || rows_of(next->parts[0].y) != rows)
    return std::nullopt;
  const MatmulKernels* kernels = next->sole_kernels(planner);
  if (kernels == nullptr || kernels->method.family != Method::Family::warpgroup ||
      columns % kernels->format.strip.k_tile() != 0)
    return std::nullopt;
  return PackedReader{kernels->format.strip.piece, columns, kernels->method.shape.tokens, next->experts.data,
                      next->parts[0].weights.tensor.sizes[2]};
}

}  // namespace kiln::ops
