#include "measure/reference.hpp"

#include <vector>

#include "measure/arguments.cuh"
#include "measure/kernels.hpp"
#include "measure/parallel.hpp"

namespace kiln::measure {
namespace {

/// For each matrix, the vectors that are multiplied by it.
std::vector<std::vector<VectorPlace>> route(const Gpu& gpu, const WeightsShape& shape, const Matmul& product) {
  const std::int64_t slots = std::max(product.experts_used, 1);
  std::vector<std::int32_t> matrices(product.tokens * slots);
  if (product.experts != nullptr) gpu.download(std::as_writable_bytes(std::span(matrices)), product.experts);

  const auto x_stride = product.x_stride == 0 ? shape.columns : product.x_stride;
  std::vector<std::vector<VectorPlace>> places(shape.matrices);
  for (std::int64_t vector = 0; vector < std::ssize(matrices); ++vector) {
    const auto x_index = product.x_per_expert ? vector : vector / slots;
    places.at(matrices[vector]).push_back({.x = x_index * x_stride, .y = vector * shape.rows});
  }
  return places;
}

}  // namespace

Reference::Reference(const Gpu& gpu, const WeightsShape& shape, std::span<const std::byte> bytes)
    : gpu_(gpu), shape_(shape), weights_(gpu, shape.matrices * shape.rows * shape.columns) {
  const auto bytes_of = [&](std::size_t values) { return row_bytes(shape.format, static_cast<std::int64_t>(values)); };
  if (bytes.size() != row_bytes(shape.format, shape.columns) * shape.rows * shape.matrices) {
    throw Error(ErrorCode::invalid_argument, "the reference's weights do not have the size of their shape");
  }
  for_pieces(weights_.size(), 1 << 20, [&](std::size_t first, std::size_t count) {
    std::vector<float> values(count);
    decode(shape.format, bytes.subspan(first == 0 ? 0 : bytes_of(first), bytes_of(count)), values);
    weights_.upload(values, first);
  });
}

Array<double> Reference::multiply(const Matmul& product) const {
  Array<double> y(gpu_, product.tokens * std::max(product.experts_used, 1) * shape_.rows);
  const auto by_matrix = route(gpu_, shape_, product);
  std::vector<VectorPlace> all;
  for (const auto& places : by_matrix) all.insert(all.end(), places.begin(), places.end());
  const Array<VectorPlace> places(gpu_, all);

  const Kernel multiply = kernel(gpu_, Tool::reference);
  const auto tiles = [](long long length) { return (length + reference_tile - 1) / reference_tile; };
  ReferenceArguments arguments{y.data(), product.x, weights_.data(), places.data(), 0, shape_.rows, shape_.columns};
  for (const auto& vectors : by_matrix) {
    arguments.vectors = std::ssize(vectors);
    const auto blocks = static_cast<unsigned>(tiles(arguments.vectors) * tiles(shape_.rows));
    if (blocks > 0) multiply.launch({.grid = blocks, .block = block_threads, .stream = gpu_.stream()}, arguments);
    arguments.weights += shape_.rows * shape_.columns;
    arguments.places += arguments.vectors;
  }
  gpu_.synchronize();
  return y;
}

}  // namespace kiln::measure
