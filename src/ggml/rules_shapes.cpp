// The rules of the nodes whose elements follow from their coordinates.
#include "ggml/rules.hpp"
#include "ops/map/map.hpp"
#include "ops/rows/copy.hpp"
#include "ops/shape/band.hpp"
#include "ops/shape/pad.hpp"
#include "ops/shape/series.hpp"
#include "ops/shape/sleep.hpp"

namespace kiln::ggml {
namespace {

// The result's sizes say how much comes after.
void pad(Node& node) {
  constexpr int circular = 8;
  node.ignore_parameters({1, 3, 5, 7});
  const Tensor x = node.possibly_empty_source(0), y = node.result();
  const ops::Sizes before{node.integer(0), node.integer(2), node.integer(4), node.integer(6)};
  const ops::Border border = node.integer(circular) != 0 ? ops::Border::wrap : ops::Border::zeros;
  y.sizes == x.sizes&& before == ops::Sizes{} ? node.emit(ops::Copy{y, x}) : node.emit(ops::Pad{y, x, before, border});
}

void reflect(Node& node) {
  constexpr int before = 0, after = 1;
  node.ignore_parameters({after});
  const Tensor x = node.source(0);
  node.emit(ops::Pad{node.result(), x, {node.integer(before)}, ops::Border::reflect});
}

void roll(Node& node) {
  const Tensor x = node.source(0);
  node.emit(ops::Pad{
      node.result(), x, {node.integer(0), node.integer(1), node.integer(2), node.integer(3)}, ops::Border::wrap});
}

void triangle(Node& node) {
  constexpr int kind = 0, with_upper = 0, upper = 1, with_lower = 2, lower = 3;
  const int which = node.integer(kind);
  require(which >= with_upper && which <= lower, "of an unknown kind");
  const Tensor x = node.source(0);
  ops::Band band{node.result(), x};
  (which <= upper ? band.lowest : band.highest) = which <= upper ? which - with_upper : with_lower - which;
  node.emit(band);
}

void diagonal(Node& node) {
  const Tensor x = node.source(0);
  node.emit(ops::Band{node.result(), x, 0, 0});
}

void fill(Node& node) {
  node.ignore_source(0);  // it only gives the shape
  node.emit(ops::Ramp{node.result(), node.real(0)});
}

void arange(Node& node) {
  constexpr int start = 0, stop = 1, step = 2;
  node.ignore_parameters({stop});
  node.emit(ops::Ramp{node.result(), node.real(start), node.real(step)});
}

void timestep_embedding(Node& node) {
  constexpr int length = 0, longest_period = 1;
  const Tensor times = node.source(0), y = node.result();
  require(y.sizes[0] == node.integer(length), "with padding");
  node.emit(ops::TimestepEmbedding{y, times, static_cast<float>(node.integer(longest_period))});
}

/// The result is the first source, with the second put over a view of it, or added to that.
template <bool Adds>
void overlay(Node& node) {
  constexpr int offset = 3, in_place = 4;
  const Tensor base = node.source(0), patch = node.source(1), y = node.partly_written_result();
  const Tensor view{static_cast<std::byte*>(y.data) + node.integer(offset),
                    y.type,
                    patch.sizes,
                    {y.strides[0], node.integer(0), node.integer(1), node.integer(2)}};
  std::int64_t last = node.integer(offset);
  for (int d = 0; d < 4; ++d) last += (view.sizes.at(d) - 1) * view.strides.at(d);
  require(ops::is_dense(y) && !ops::is_quantized(y) && node.integer(offset) >= 0 &&
              std::ranges::min(view.strides) >= 0 && last < ops::elements_of(y) * y.strides[0],
          "outside its tensor");
  if (node.integer(in_place) == 0) node.emit(ops::Copy{y, base});
  Adds ? node.emit(ops::Map{view, view, {{ops::Function::add, patch}}}) : node.emit(ops::Copy{view, patch});
}

void sleep(Node& node) {
  node.ignore_source(0);  // the result is a view of it
  node.emit(ops::Sleep{node.partly_written_result(), node.integer(0)});
}

}  // namespace

Rules shape_rules() {
  return {
      {"PAD", pad},
      {"PAD_REFLECT_1D", reflect},
      {"ROLL", roll},
      {"TRI", triangle},
      {"DIAG", diagonal},
      {"FILL", fill},
      {"ARANGE", arange},
      {"TIMESTEP_EMBEDDING", timestep_embedding},
      {"SET", overlay<false>},
      {"ACC", overlay<true>},
      {"SLEEP", sleep},
  };
}

}  // namespace kiln::ggml
