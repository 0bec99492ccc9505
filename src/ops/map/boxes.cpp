#include "ops/map/boxes.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "ops/map/emitter.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using gpu::round_up;
using gpu::view::kChunkBytes;
using gpu::view::Radix;
using gpu::view::SmallRadix;
using std::int64_t;
using Steps = std::array<int64_t, MapKey::most_dimensions>;

constexpr int line_bytes = 128, line_vectors = 8;
/// From this length on, a warp's lanes cover whole lines of a run or a segment, although some of them then idle.
constexpr int64_t lines_of_long_run = 8;

/// The dimensions that follow each other without gaps in the tensor's memory, from its innermost one on.
std::vector<int> gapless_order(const Nest& nest, std::size_t tensor) {
  std::vector<int> order;
  for (int64_t stride = 1; order.size() < nest.size(); stride *= nest[order.back()].size) {
    const auto next = std::ranges::find(nest, stride, [&](const Dimension& each) { return each.strides[tensor]; });
    if (next == nest.end()) break;
    order.push_back(static_cast<int>(next - nest.begin()));
  }
  return order;
}

class BoxPlanner {
 public:
  explicit BoxPlanner(const BoxJob& job)
      : job_(job), nest_(job.nest), input_order_(gapless_order(job.nest, job.tensor)), result_order_(job.nest.size()) {
    std::iota(result_order_.begin(), result_order_.end(), 0);
  }

  /// With runs and segments of about these lengths.
  [[nodiscard]] Boxes boxes(int64_t run, int64_t segment) const {
    Steps steps;
    steps.fill(1);
    widen(steps, result_order_, run);
    widen(steps, input_order_, segment);
    Boxes boxes;
    for (std::size_t d = 0; d < nest_.size(); ++d) {
      const Radix count = Radix::of(ceil_div(nest_[d].size, steps.at(d)));
      boxes.sides.push_back({count, static_cast<gpu::u32>(steps.at(d)), SmallRadix::of(steps.at(d)), 0});
      boxes.count *= count.size;
    }
    lay_out_runs(boxes);
    lay_out_segments(boxes);
    boxes.extent.swizzle = swizzle_for(boxes);
    return boxes;
  }

  /// What the ends of its runs and segments cost, for each byte. The weights come from `bench_layers chains`.
  [[nodiscard]] double waste(const Boxes& boxes) const {
    const auto& [shape, extent, sides, count] = boxes;
    const int last = shape.run_rank - 1;
    const int64_t run = int64_t{extent.run_unit} * sides[last].step,
                  segment = int64_t{extent.segment_unit} * sides[shape.segment_end].step;
    const bool is_ragged = std::gcd(run, extent.run_unit * nest_[last].size) % (int64_t{2} * job_.width) != 0;
    const double run_end = !is_ragged ? 1 : extent.run_alignment > 1 ? 3 : 8;
    double idle = 1;  // the last box along a dimension may be nearly empty, but takes as many steps
    for (std::size_t d = 0; d < nest_.size(); ++d)
      idle *= static_cast<double>(sides[d].boxes.size) * sides[d].step / static_cast<double>(nest_[d].size);
    return idle * idle * (run_end / static_cast<double>(run) + 1 / static_cast<double>(segment)) / job_.element_bytes;
  }

  /// Tries each length of run, with the longest segments that then fit.
  [[nodiscard]] Boxes best_within(int64_t bytes) const {
    const auto longer = [](int64_t length) {
      return length + (length < 16 ? length : static_cast<int64_t>(std::bit_floor<std::uint64_t>(length)) / 4);
    };
    std::vector<int64_t> lengths{1};
    while (lengths.back() * job_.element_bytes < bytes) lengths.push_back(longer(lengths.back()));
    Boxes best = boxes(1, 1);
    for (auto run = lengths.begin(), segment = lengths.end(); run != lengths.end() && segment != lengths.begin();) {
      Boxes tried = boxes(*run, segment[-1]);
      const bool fits = tried.extent.bytes <= bytes;
      if (fits && waste(tried) < waste(best)) best = std::move(tried);
      fits ? ++run : --segment;
    }
    return best;
  }

 private:
  /// A dimension that nearly fits is taken whole. Another is cut evenly, into whole lines of memory where that is near.
  void widen(Steps& steps, const std::vector<int>& order, int64_t length) const {
    int64_t unit = 1;
    for (const int d : order) {
      const int64_t size = nest_[d].size;
      int64_t step = size;
      if (2 * unit * size > 3 * length) {
        step = ceil_div(size, ceil_div(size, std::max<int64_t>((length + unit / 2) / unit, 1)));
        int64_t line = std::max<int64_t>(std::gcd<int64_t>(line_bytes / job_.element_bytes, unit * size), job_.width);
        while (line / std::gcd(line, unit) > std::max<int64_t>(step / 2, 1)) line /= 2;
        step = std::min(round_up(step, line / std::gcd(line, unit)), size);
      }
      steps.at(d) = std::max(steps.at(d), step);
      if (step < size) return;
      unit *= size;
    }
  }

  void lay_out_runs(Boxes& boxes) const {
    auto& [shape, extent, sides, count] = boxes;
    std::size_t last = 0;
    extent.run_unit = 1;
    for (; last + 1 < nest_.size() && sides[last].boxes.size == 1 && sides[last + 1].step > 1; ++last)
      extent.run_unit *= sides[last].step;
    shape.run_rank = static_cast<int>(last) + 1;
    const int64_t length = int64_t{extent.run_unit} * sides[last].step;
    const int64_t pitch = std::gcd(length, extent.run_unit * nest_[last].size);  // every run starts at a multiple

    // Two blocks that write parts of one sector are slow, so a run goes on to the sector's end if that adds little. The
    // same holds, less so, of a line.
    constexpr int64_t most_added = 256;
    extent.run_alignment = 1;
    for (const int vectors : {2, 4, line_vectors}) {
      const int64_t alignment = int64_t{vectors} * job_.width, more = ceil_div<int64_t>(alignment - 1, extent.run_unit);
      const int64_t added = has_one_order(boxes) ? alignment : more * extent.run_unit;
      if (!job_.result_is_flat || sides[last].boxes.size == 1 || pitch % alignment == 0 || added > most_added ||
          (vectors == 2 ? 4 : 8) * added > length)
        continue;
      extent.run_alignment = alignment;
      sides[last].staged = SmallRadix::of(std::min(sides[last].step + more, nest_[last].size));
    }

    const int64_t grid = length >= lines_of_long_run * line_vectors * job_.width ? line_vectors : 1;
    extent.vector_grid = grid * job_.width;
    const int64_t most_before = extent.vector_grid - std::gcd<int64_t>(pitch, extent.vector_grid);
    const int64_t vectors = ceil_div<int64_t>(most_before + length + extent.run_alignment - 1, job_.width);
    extent.vectors_of_a_run = SmallRadix::of(std::max<int64_t>(round_up(vectors, grid), 2));
    shape.long_rows = last > 0 && nest_[0].size + 1 >= job_.width ? 1 : 0;
    extent.vectors = extent.vectors_of_a_run.size;
    for (std::size_t d = last + 1; d < nest_.size(); ++d) {
      if (sides[d].step > 1) shape.runs |= 1 << d;
      extent.vectors *= sides[d].step;
    }
  }

  /// Whether each place in a run is one segment. Those past the longest run then need not be staged.
  [[nodiscard]] bool has_one_order(const Boxes& boxes) const {
    const auto in_segment = std::span(input_order_).first(segment_rank(boxes));
    for (int d = 0; d < std::ssize(nest_); ++d) {
      const bool is_in_segment = std::ranges::count(in_segment, d) > 0;
      if (d < boxes.shape.run_rank ? is_in_segment : !is_in_segment && boxes.sides[d].step > 1) return false;
    }
    return true;
  }

  [[nodiscard]] std::size_t segment_rank(const Boxes& boxes) const {
    std::size_t rank = 1;
    while (rank < input_order_.size() && boxes.sides[input_order_[rank - 1]].boxes.size == 1 &&
           boxes.sides[input_order_[rank]].staged.size > 1)
      ++rank;
    return rank;
  }

  void lay_out_segments(Boxes& boxes) const {
    auto& [shape, extent, sides, count] = boxes;
    const int64_t chunk = kChunkBytes / job_.element_bytes;
    int64_t span = 1;
    for (const int d : std::span(input_order_).first(segment_rank(boxes))) {
      shape.segment_end = d;
      extent.segment_unit = span;
      sides[d].stride = static_cast<int>(span);
      span *= sides[d].staged.size;
    }
    const int64_t length = span;
    int64_t segments = 1;
    for (std::size_t d = 0; d < nest_.size(); ++d) {
      if (sides[d].stride != 0 || sides[d].staged.size == 1) continue;
      shape.segments |= 1 << d;
      const int64_t least = span + chunk - 1;  // so that no two segments share a chunk
      sides[d].stride = static_cast<int>(least + ((nest_[d].strides[job_.tensor] - least) & (chunk - 1)));
      span += int64_t{sides[d].stride} * (sides[d].staged.size - 1);
      segments *= sides[d].staged.size;
    }
    if (has_one_order(boxes) && extent.run_alignment > 1) {
      segments =
          std::min<int64_t>(segments, extent.run_unit * sides[shape.run_rank - 1].step + extent.run_alignment - 1);
      span = length + offset_in_run(boxes, segments - 1);
    }
    const int64_t grid = length >= lines_of_long_run * line_vectors * chunk ? line_vectors : 1;
    extent.chunk_grid = grid * kChunkBytes;
    extent.chunks_of_a_segment =
        SmallRadix::of(std::max<int64_t>(round_up(ceil_div(length - 1, chunk) + grid, grid), 2));
    extent.chunks = segments * extent.chunks_of_a_segment.size;
    extent.bytes = round_up<int64_t>((span + chunk - 1) * job_.element_bytes, line_bytes);
  }

  static int64_t offset_in_run(const Boxes& boxes, int64_t number) {
    int64_t offset = 0;
    for (const auto& side : std::span(boxes.sides).first(boxes.shape.run_rank)) {
      offset += number % side.staged.size * side.stride;
      number /= side.staged.size;
    }
    return offset;
  }

  /// Lanes that are an odd number of chunks apart spread over the banks by themselves.
  [[nodiscard]] unsigned swizzle_for(const Boxes& boxes) const {
    constexpr unsigned none = 31, least = 3;
    const auto apart = static_cast<std::uint64_t>(offset_in_run(boxes, job_.width) * job_.element_bytes);
    if (apart % (std::uint64_t{2} * kChunkBytes) != 0) return none;
    return std::max<unsigned>(std::bit_width(apart / kChunkBytes), least + 1) - 1;
  }

  const BoxJob& job_;
  const Nest& nest_;
  std::vector<int> input_order_, result_order_;
};

}  // namespace

// Where the result's rows are very short, or what is permuted is small, a block's elements lie together anyway, and the
// L1 cache does the job.
bool gains_by_boxes(const Nest& nest, std::size_t tensor) {
  constexpr int least_length = 8, most_cached = 256;
  const std::vector<int> order = gapless_order(nest, tensor);
  if (order.empty() || nest[0].strides[tensor] == 0) return false;
  int64_t length = 1;
  for (int d = 0; d < order[0]; ++d) length *= nest[d].size;
  return length >= least_length && length * nest[order[0]].size > most_cached;
}

// Smaller boxes leave less of the GPU idle at a launch's end.
Boxes plan_boxes(const BoxJob& job) {
  constexpr int64_t least_boxes = 256, least_bytes = 4 << 10;
  const double little_waste = 2.0 / 256;
  int64_t bytes = job.element_bytes;
  for (const Dimension& dimension : job.nest) bytes *= dimension.size;
  const int64_t room = std::min<int64_t>(std::max(bytes / least_boxes, least_bytes), job.most_bytes);
  const BoxPlanner planner(job);
  if (room == job.most_bytes) {
    if (Boxes small = planner.best_within(room / 2); planner.waste(small) <= little_waste) return small;
  }
  return planner.best_within(room);
}

}  // namespace kiln::ops
