#include "ops/rope/rope.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <tuple>

#include "ops/general.hpp"
#include "ops/planner.hpp"
#include "ops/rope/angles.hpp"
#include "ops/row_space.hpp"
#include "ops/rows/conversion.hpp"
#include "platform/text.hpp"
#include "rope/rope_into_blocks.cuh"

namespace kiln {
namespace ops {
namespace {

using view::Element;
using view::HeadFinish;
using view::Row;

constexpr double turn = 2 * std::numbers::pi;

std::int64_t dimensions_of(const Rope& rope, const Tensor& x) {
  return rope.dimensions != 0 ? rope.dimensions : x.sizes[0] - rope.offset;
}

void check_list(const Check& check, const char* name, const Tensor& list, Types types, std::int64_t length) {
  check.tensor(name, list, types);
  check.shape(name, list, {length, 1, 1, 1});
}

void check_part(const Check& check, const Rope& rope, const Rope::Part& part) {
  const auto [columns, heads, tokens, sequences] = part.x.sizes;
  const Tensor& first = rope.parts.front().x;
  check.tensor("y", part.y, Types::formats);
  check.tensor("x", part.x, Types::floats);
  check_conversion(check, part.y, part.x);
  check.shape("x", part.x, {columns, heads, first.sizes[2], first.sizes[3]});
  check.shape("y", part.y, {columns, heads, given(part.slots) ? part.y.sizes[2] : tokens, sequences});
  if (given(part.slots)) check_list(check, "slots", part.slots, Types::integers, tokens);
  if (given(part.norm_weight)) check_list(check, "the norm's weight", part.norm_weight, Types::f32, columns);
  if (!part.rotate) return;

  check_list(check, "positions", rope.positions, Types::integers,
             rope.sectioning == Sectioning::none ? tokens : 4 * tokens);
  const std::int64_t dimensions = dimensions_of(rope, part.x);
  if (dimensions < 0 || dimensions % 2 != 0 || rope.offset < 0 || rope.offset + dimensions > columns) {
    check.fail("an even number of dimensions must rotate, and from the offset on they must fit " + describe(part.x));
  }
  if (given(rope.frequency_factors)) {
    check_list(check, "frequency_factors", rope.frequency_factors, Types::f32,
               std::max(rope.frequency_factors.sizes[0], dimensions / 2));
  }
}

/// Whether its heads pass through shared memory, for the steps that follow the turn.
bool finishes_heads(const Rope& rope) {
  return std::ranges::any_of(rope.parts, is_quantized, &Rope::Part::y) || std::ranges::max(rope.hadamard) > 0;
}

void check_finish(const Check& check, const Rope::Part& part, int hadamard) {
  if (part.x.sizes[0] > HeadFinish::kMostColumns) check.fail("into a quantised y, a head may have up to 1024 columns");
  if (hadamard != 0 && (hadamard < HeadFinish::kLeastHadamard || !std::has_single_bit<unsigned>(hadamard) ||
                        part.x.sizes[0] % hadamard != 0))
    check.fail("a Hadamard matrix's side must be a power of two from 32 on that divides the head");
}

HeadFinish finish_of(const Rope::Part& part, int hadamard) {
  const auto format = std::ranges::find(quantizable_formats, std::get<Format>(part.y.type));
  return {hadamard, static_cast<view::Storage>(is_quantized(part.y) ? 1 + (format - quantizable_formats.begin()) : 0)};
}

struct QuantisedCacheKey {
  [[nodiscard]] static jit::Ladder ladder(const Profile& /*profile*/) { return quantised_cache_ladder(); }
  auto operator<=>(const QuantisedCacheKey&) const = default;
};

/// How many columns rotate in each of the parts that rotate.
std::int64_t checked_dimensions(const Check& check, const Rope& rope) {
  if (rope.parts.empty() || rope.parts.size() > view::RopeArguments::kMaxParts)
    check.fail("it takes from one to three parts");
  if (!(rope.base > 0 && rope.frequency_scale > 0)) check.fail("base and frequency_scale must be above 0");
  if (rope.sectioning != Sectioning::none &&
      (std::ranges::min(rope.sections) < 0 || std::ranges::max(rope.sections) < 1 ||
       std::ranges::max(rope.sections) > 1 << 20))
    check.fail("sections have from 0 to 2^20 pairs, and one must have some");
  std::optional<std::int64_t> dimensions;
  for (const Rope::Part& part : rope.parts) {
    check_part(check, rope, part);
    if (finishes_heads(rope)) check_finish(check, part, rope.hadamard.at(&part - rope.parts.data()));
    if (!part.rotate) continue;
    if (dimensions.value_or(dimensions_of(rope, part.x)) != dimensions_of(rope, part.x)) {
      check.fail("the parts' heads differ in size; say how many dimensions rotate");
    }
    dimensions = dimensions_of(rope, part.x);
  }
  return dimensions.value_or(0);
}

view::Precise precise(double value) {
  const auto high = static_cast<float>(value);
  return {high, static_cast<float>(value - high)};
}

void set_sections(const Rope& rope, view::Frequencies& frequencies) {
  frequencies.sectioning = rope.sectioning;
  if (rope.sectioning == Sectioning::none) return;
  std::copy_n(rope.sections.begin(), 3, frequencies.sections);
  frequencies.cycle = view::Radix::of(std::accumulate(rope.sections.begin(), rope.sections.end(), 0));
}

void set_frequencies(const Rope& rope, double dimensions, view::RopeArguments& arguments) {
  view::Frequencies& frequencies = arguments.frequencies;
  set_sections(rope, frequencies);
  const double scale = rope.frequency_scale, unit = (rope.backwards ? -1 : 1) / turn;
  const double fall = rope.sectioning == Sectioning::restarting ? dimensions / 2 : dimensions;
  const double fast = std::lerp(scale, 1.0, rope.yarn_factor);
  frequencies.ratio = precise(fall > 0 ? std::pow(double{rope.base}, -2 / fall) : 1);
  frequencies.slow = precise(scale * unit);
  frequencies.fast = precise(fast * unit);
  arguments.magnitude = rope.attention_factor;
  if (rope.yarn_factor == 0) return;

  // YaRN leaves the pairs that turn often within the original context as they are, and slows those that hardly turn.
  const auto pair_that_turns = [&](double times) {
    return fall / 2 * std::log(rope.original_context / (times * turn)) / std::log(double{rope.base});
  };
  const double first = pair_that_turns(rope.beta_fast), last = pair_that_turns(rope.beta_slow);
  const double start = std::max(0.0, rope.ramp_has_fractions ? first : std::floor(first));
  const double length = std::max(1e-3, std::min(fall - 1, rope.ramp_has_fractions ? last : std::ceil(last)) - start);
  const double slope = (scale - fast) * unit / length, first_pair = std::floor(start) + 1;
  frequencies.ramp_first = static_cast<float>(first_pair);
  frequencies.ramp_end = static_cast<float>(std::ceil(start + length));
  frequencies.on_ramp = precise(fast * unit + slope * (first_pair - start));
  frequencies.slope = precise(slope);
  arguments.magnitude *= static_cast<float>(1 - 0.1 * std::log(scale));
}

/// A tensor's first row. It is wide only if all its rows are, from each column at which a thread may start.
Row first_row(const Tensor& tensor, bool columns_aligned = true) {
  if (!given(tensor) || is_empty(tensor)) return {};
  Row row = operand_of(tensor, {}, 1).row(0, static_cast<int>(tensor.sizes[0]));
  for (int d = 1; d < 4; ++d) {
    row.wide = row.wide && columns_aligned && (tensor.sizes[d] == 1 || tensor.strides[d] % (4 * row.step) == 0);
  }
  return row;
}

view::RopeArguments::Part part_of(const Rope& rope, const Rope::Part& part, int first_head) {
  const int offset = part.rotate ? rope.offset : 0;
  const auto dimensions = static_cast<int>(part.rotate ? dimensions_of(rope, part.x) : part.x.sizes[0]);
  const bool aligned = offset % 4 == 0 && dimensions % (part.rotate ? 8 : 4) == 0;
  const auto heads = [&](const Tensor& t) {
    return view::RopeArguments::Heads{first_row(t, aligned), t.strides[1], t.strides[2], t.strides[3]};
  };
  return {.first_head = first_head,
          .offset = offset,
          .dimensions = dimensions,
          .rotate = part.rotate,
          .normed = given(part.norm_weight) || (rope.norms_last_part && &part == &rope.parts.back()),
          .x = heads(part.x),
          .y = heads(part.y),
          .norm_weight = first_row(part.norm_weight, aligned),
          .cells = first_row(part.slots),
          .cell_count = part.y.sizes[2]};
}

bool is_fast(const Row& row) { return row.length == 0 || (row.wide && row.length % 4 == 0); }

}  // namespace

view::RopeArguments angles_of(const Rope& rope, std::int64_t dimensions) {
  view::RopeArguments arguments{};
  arguments.neox = rope.neox;
  set_frequencies(rope, static_cast<double>(dimensions), arguments);
  if (dimensions > 0) {
    arguments.positions = first_row(rope.positions);
    arguments.factors = first_row(rope.frequency_factors);
  }
  return arguments;
}

std::string Rope::name() const {
  std::vector<std::string> names;
  names.reserve(parts.size());
  for (const Part& part : parts) {
    const bool normed = given(part.norm_weight) || (norms_last_part && &part == &parts.back());
    const char* spread = hadamard.at(names.size()) > 0 ? "+hadamard" : "";
    const std::string steps = text::cat(normed ? "+norm" : "", part.rotate ? "+rope" : "", spread,
                                        given(part.slots) || !part.rotate ? "+store" : "");
    names.push_back(steps.substr(1));
  }
  return text::join(names, "|");
}

void Rope::list(Operands& operands) const {
  unsigned group = Operands::first_group;
  for (const Part& part : parts) {
    operands.in_place(part.y, {&part.x}, given(part.slots) ? Operands::no_group : group);
    operands.reads({&part.norm_weight, &part.slots});
    group *= 2;
  }
  operands.reads({&positions, &frequency_factors});
}

void Rope::check() const { (void)checked_dimensions(Check("rope"), *this); }

void Rope::plan(Planner& planner) const {
  const Check check("rope");
  const auto rotating = std::ranges::find(parts, true, &Part::rotate);
  const std::int64_t rotated = rotating != parts.end() ? dimensions_of(*this, rotating->x) : 0;

  view::RopeArguments arguments = angles_of(*this, rotated);
  arguments.norm_epsilon = norm_epsilon;
  for (view::RopeArguments::Part& part : arguments.parts) part.first_head = std::numeric_limits<int>::max();

  int heads = 0;
  int longest = 0;
  bool fast = is_fast(arguments.factors), all_f32 = true;
  view::RopeArguments::Part* next = arguments.parts;
  std::array<HeadFinish, view::RopeArguments::kMaxParts> finishes{};
  for (const Rope::Part& given_part : parts) {
    if (is_empty(given_part.x)) continue;
    finishes.at(next - arguments.parts) = finish_of(given_part, hadamard.at(&given_part - parts.data()));
    const view::RopeArguments::Part& part = *next++ = part_of(*this, given_part, heads);
    heads = check.count("heads", {heads + given_part.x.sizes[1]});
    longest = std::max(longest, part.x.first.length);
    arguments.any_norm = arguments.any_norm || part.normed;
    all_f32 = all_f32 && part.x.first.element == Element::f32;
    fast = fast && is_fast(part.x.first) && is_fast(part.y.first) && is_fast(part.norm_weight);
  }
  if (heads == 0) return;

  const auto& sizes = parts.front().x.sizes;
  arguments.rows = check.count("heads", {heads, sizes[2], sizes[3]});
  arguments.heads = view::Radix::of(heads);
  arguments.tokens = view::Radix::of(sizes[2]);
  if (finishes_heads(*this)) {
    const Launch warps{.grid = gpu::ceil_div<unsigned>(arguments.rows, HeadFinish::kWarps),
                       .block = {gpu::kWarpSize, HeadFinish::kWarps}};
    return planner.launch(planner.choose(QuantisedCacheKey{}), 0, warps, arguments, finishes);
  }
  const int lanes = std::min(gpu::ceil_div(longest, 8), gpu::kWarpSize);
  planner.launch(!fast     ? view::kRopeAny
                 : all_f32 ? view::kRope
                           : view::kRopeWide,
                 team_launch(arguments.rows, lanes), arguments);
}

std::vector<jit::Problem> Rope::problems() const {
  return {finishes_heads(*this) ? quantised_cache_problem() : general_problem()};
}

jit::Ladder quantised_cache_ladder() {
  Candidate kernel =
      view_kernel({"rope/rope_into_blocks.cuh"}, text::cat("rope_into_blocks<", view::RopeArguments::kMaxParts, ">"));
  kernel.shared_bytes = sizeof(float) * HeadFinish::kWarps * HeadFinish::kMostColumns;
  return only_rung("rope into a quantised cache", std::move(kernel), quantised_cache_problem());
}

bool Rope::has_norm() const { return norms_last_part || std::ranges::any_of(parts, given, &Part::norm_weight); }

bool Rope::turns_like(const Rope& other) const {
  const auto angles = [](const Rope& r) {
    return std::tie(r.dimensions, r.offset, r.neox, r.base, r.frequency_scale, r.attention_factor, r.yarn_factor,
                    r.original_context, r.beta_fast, r.beta_slow, r.sectioning, r.sections, r.backwards,
                    r.ramp_has_fractions);
  };
  return angles(*this) == angles(other) && alike(positions, other.positions) &&
         alike(frequency_factors, other.frequency_factors) &&
         (!has_norm() || !other.has_norm() || norm_epsilon == other.norm_epsilon);
}

}  // namespace ops

void rope(const Device& device, const Rope& operation) { ops::run(device, ops::Rope{operation}, operation.stream); }

}  // namespace kiln
