// A recurrent layer's states are read and written where they lie in their cache, and its small steps join the large.
#include "graph/fuse.hpp"
#include "ops/recurrent/recurrence.hpp"
#include "ops/recurrent/short_convolution.hpp"
#include "ops/rows/concat.hpp"
#include "ops/rows/copy.hpp"
#include "ops/rows/table.hpp"
#include "ops/shape/series.hpp"

namespace kiln::graph {
namespace {

using namespace ops;

/// The states that a look-up has copied out of their cache. Its copy is then the spare memory.
void take_lookup(const Rewriter& rewriter, States& states, std::vector<int>& places) {
  const auto lookup = rewriter.writer<GetRows>(states.table);
  if (!lookup || given(states.rows) || !same_elements(lookup->y, states.table) || lookup->y.sizes != states.table.sizes)
    return;
  if (states.table.sizes[1] > 1) states.spare = states.table;
  states.table = lookup->table.tensor;
  states.rows = lookup->rows;
  places.push_back(lookup.place);
}

/// With the look-up if that can be, and otherwise without.
template <class Step>
void merge_with_lookup(Rewriter& rewriter, const std::vector<int>& places, const Step& step, States Step::*states) {
  Step gathering = step;
  std::vector<int> all = places;
  take_lookup(rewriter, gathering.*states, all);
  if (!rewriter.merge(all, gathering) && all != places) rewriter.merge(places, step);
}

/// Whether the numbers count down to 0. llama.cpp makes them of a ramp, a scale and a conversion.
bool counts_down(const Rewriter& rewriter, const Tensor& numbers, std::vector<int>& places) {
  const auto cast = rewriter.writer<Copy>(numbers);
  if (!cast || !is_dense(cast->y) || !is_dense(numbers) || !is(numbers, Integer::i32) || offset_of(cast->y) != 0)
    return false;
  const auto scale = writer_of(rewriter, cast->x, Function::scale);
  const auto ramp = scale ? rewriter.writer<Ramp>(scale->x) : Rewriter::Found<Ramp>{};
  if (!ramp || !alike(ramp->y, scale->x) || rows_of(ramp->y) != 1 || rows_of(numbers) != 1 ||
      ramp->step * scale->chain[0].a != -1)
    return false;
  const std::size_t last = offset_of(numbers) / sizeof(std::int32_t) + numbers.sizes[0] - 1;
  places.insert(places.end(), {cast.place, scale.place, ramp.place});
  return ramp->start * scale->chain[0].a + scale->chain[0].b == static_cast<float>(last);
}

/// Where a step stores the last columns of [column, channel, sequence], as States::last; nothing for any other step.
std::optional<Tensor> stored_history(const Rewriter& rewriter, int place, const Tensor& all, std::int64_t columns,
                                     std::vector<int>& places) {
  const auto [length, channels, sequences, outer] = all.sizes;
  if (const auto copy = rewriter.at<Copy>(place)) {
    const bool fits = alike(copy->x, sliced(all, 0, length - columns, columns)) &&
                      copy->y.sizes == Sizes{columns * channels, sequences, 1, 1};
    return fits ? std::optional(copy->y) : std::nullopt;
  }
  // For drafts, there is a window for each of the last tokens.
  const auto store = rewriter.at<SetRows>(place);
  if (!store) return std::nullopt;
  const std::int64_t count = store->x.sizes[1];
  Tensor windows = sliced(all, 0, length - columns - (count - 1), columns);
  windows.sizes = {columns, count, channels, sequences};
  windows.strides = {all.strides[0], all.strides[0], all.strides[1], all.strides[2]};
  const auto& [data, type, sizes, strides] = store->table;
  if (!alike(store->x, windows) || count > std::min(sizes[1], length - columns) || strides[2] != columns * strides[0] ||
      !counts_down(rewriter, store->rows, places)) {
    return std::nullopt;
  }
  return Tensor{data, type, {columns * channels, sequences, count, 1}, {strides[0], strides[3], strides[1], 0}};
}

void fuse_histories(Rewriter& rewriter) {
  rewriter.for_each<ShortConvolution>([&](const auto& convolution) {
    const auto concat = rewriter.writer<Concat>(convolution->x);
    const std::int64_t columns = convolution->weights.sizes[0] - 1;
    if (!concat || !alike(transposed(concat->y), convolution->x) || concat->dimension != 0 ||
        concat->first.sizes[0] != columns || !is_dense(concat->first) || rewriter.readers(concat->y).size() != 2) {
      return;
    }
    const std::vector<int>& readers = rewriter.readers(concat->y);
    std::vector places{concat.place, readers[0], readers[1]};
    const auto last =
        stored_history(rewriter, readers[readers[0] == convolution.place ? 1 : 0], concat->y, columns, places);
    if (!last) return;
    ShortConvolution merged = *convolution;
    merged.x = transposed(concat->second);
    merged.history = {.table = reshaped(concat->first, {last->sizes[0], last->sizes[1], 1, 1}), .last = *last};
    merge_with_lookup(rewriter, places, merged, &ShortConvolution::history);
  });
}

void fuse_convolution_ends(Rewriter& rewriter) {
  rewriter.for_each<Map>([&](const auto& map) {
    const auto convolution = rewriter.writer<ShortConvolution>(map->x);
    if (!convolution || convolution->silu || !alike(convolution->y, map->x)) return;
    ShortConvolution merged = *convolution;
    merged.y = map->y;
    merged.silu = is_only(map->chain, Function::silu);
    if (!merged.silu && (!is_only(map->chain, Function::add) || given(merged.bias))) return;
    if (!merged.silu) merged.bias = map->chain[0].operand;
    rewriter.merge({convolution.place, map.place}, merged);
  });
}

/// The one step that reads the states in a recurrence's result, and not just its y; -1 if there is not just one.
int reader_of_states(const Rewriter& rewriter, const Recurrence& r) {
  if (value_of(r.y) != value_of(r.states.last) || rewriter.kind_of(r.y) != Value::Kind::local) return -1;
  int found = -1;
  for (const int place : rewriter.readers(r.y)) {
    for (const Use& use : rewriter.uses_at(place)) {
      if (value_of(use) != value_of(r.y) || offset_of(*use.tensor) + span_of(*use.tensor) <= offset_of(r.states.last))
        continue;
      if (found >= 0) return -1;
      found = place;
    }
  }
  return found;
}

void fuse_state_stores(Rewriter& rewriter) {
  rewriter.for_each<Recurrence>([&](const auto& recurrence) {
    const auto copy = rewriter.at<Copy>(reader_of_states(rewriter, *recurrence));
    const Tensor& last = recurrence->states.last;
    if (!copy || !same_elements(copy->x, last) || copy->y.sizes != last.sizes) return;
    Recurrence merged = *recurrence;
    merged.states.last = copy->y;
    if (given(merged.states.rows) && last.sizes[1] > 1) merged.states.spare = sliced(last, 2, 0, 1);
    merge_with_lookup(rewriter, {recurrence.place, copy.place}, merged, &Recurrence::states);
  });
}

/// Mamba adds a bias to its rates, which it has copied for that.
void fuse_rate_biases(Rewriter& rewriter) {
  rewriter.for_each<Recurrence>([&](const auto& scan) {
    const auto add = writer_of(rewriter, scan->rate, Function::add);
    if (!add || add->y.sizes[3] != 1 || one_a_row(add->y).sizes != scan->rate.sizes ||
        rows_of(add->chain[0].operand) != 1)
      return;
    Recurrence merged = *scan;
    merged.rate = one_a_row(add->x);
    merged.rate_bias = one_a_row(add->chain[0].operand);
    std::vector places{add.place, scan.place};
    if (const auto copy = rewriter.writer<Copy>(add->x);
        copy && alike(copy->y, add->x) && copy->x.sizes == add->x.sizes) {
      merged.rate = one_a_row(copy->x);
      places.push_back(copy.place);
    }
    rewriter.merge(places, merged);
  });
}

/// Mamba adds v, times a factor for each head, to y.
void fuse_skips(Rewriter& rewriter) {
  for_each_binary(rewriter, Function::add, [&](int place, const Tensor& y, const Tensor& x, const Tensor& other) {
    const auto scan = rewriter.writer<Recurrence>(x);
    const auto times = writer_of(rewriter, other, Function::multiply);
    if (!scan || !times || !alike(scan->y, x) || other.sizes != x.sizes || !alike(times->x, scan->v) ||
        given(scan->skip) || !rewriter.has_sole_reader(x)) {
      return false;
    }
    Recurrence merged = *scan;
    merged.y = y;
    merged.skip = times->chain[0].operand;
    return rewriter.merge({scan.place, times.place, place}, merged).has_value();
  });
}

}  // namespace

void fuse_states(Rewriter& rewriter) {
  fuse_histories(rewriter);
  fuse_convolution_ends(rewriter);
  fuse_state_stores(rewriter);
  fuse_rate_biases(rewriter);
  fuse_skips(rewriter);
}

}  // namespace kiln::graph
