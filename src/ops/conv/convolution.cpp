#include "ops/conv/convolution.hpp"

#include "conv/direct.cuh"
#include "conv/implicit.cuh"
#include "jit/shared.hpp"
#include "ops/general.hpp"
#include "ops/planner.hpp"
#include "ops/row_space.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using std::int64_t;
using view::ConvolutionArguments;
using view::ImplicitArguments;

struct ImplicitKey {
  [[nodiscard]] static jit::Ladder ladder(const Profile& profile) { return convolution_ladder(profile); }
  auto operator<=>(const ImplicitKey&) const = default;
};

ConvolutionArguments arguments_of(const Check& check, const Convolution& c) {
  Window window = c.window;
  Axes positions = window.extent(c.y), taps = window.extent(c.weights), phases{1, 1, 1};
  const int64_t images = window.outer(c.x, c.inputs);
  const int64_t outputs = c.transposed ? c.weights.sizes.at(window.axes) : window.outer(c.weights, c.inputs);
  view::Volumes weights = window.volumes(c.weights, c.inputs);
  if (c.transposed) {
    std::swap(weights.inner_stride, weights.outer_stride);
    phases = std::exchange(window.stride, {1, 1, 1});
    window.dilation = {-1, -1, -1};
    for (int d = 0; d < 3; ++d) {
      positions.at(d) = ceil_div(positions.at(d), phases.at(d));
      taps.at(d) = ceil_div(taps.at(d), phases.at(d));
    }
  }
  (void)check.count("terms in a sum", {taps[0], taps[1], taps[2], c.inputs + 7});
  return {.sliding = window.sliding(positions, taps),
          .phases = box_of(phases),
          .y = window.volumes(c.y, outputs),
          .x = window.volumes(c.x, c.inputs),
          .weights = weights,
          .inputs = static_cast<int>(c.inputs),
          .outputs = check.count("channels", {outputs, phases[0], phases[1], phases[2]}),
          .positions = check.count("positions", {positions[0], positions[1], positions[2], images})};
}

Launch direct_launch(const Check& check, const ConvolutionArguments& c) {
  return {.grid = Dim3(check.count(
              "tiles", {ceil_div(c.outputs, view::kDirectOutputs), ceil_div(c.positions, view::kDirectThreads)})),
          .block = view::kDirectThreads};
}

/// Nothing where packing would cost more than tensor cores gain, or would take too much memory.
std::optional<ImplicitArguments> implicit_arguments(const ConvolutionArguments& c, int multiprocessors) {
  constexpr double least_terms = 1 << 24, most_units = 32 << 20;
  constexpr int least_inputs = 4, least_split_steps = 4, most_splits = 32, resident_blocks = 3;
  const view::Sliding& sliding = c.sliding;
  if (c.inputs < least_inputs || 1.0 * c.positions * c.outputs * c.inputs * sliding.taps.count() < least_terms)
    return std::nullopt;

  ImplicitArguments a{};
  a.convolution = c;
  const int groups = ceil_div(c.inputs, 8), output_tiles = ceil_div(c.outputs, ImplicitArguments::kOutputs);
  const int steps = ceil_div(groups * sliding.taps.count(), ImplicitArguments::kStepUnits);
  const int images = c.positions / sliding.positions.count();
  Axes padded{};
  double x_units = 1.0 * groups * images;
  for (int d = 0; d < 3; ++d) {
    const int reach = static_cast<int>(sliding.taps.sizes[d].size - 1) * sliding.dilation.at[d];
    a.lowest.at[d] = std::min(reach, 0);
    padded.at(d) = int64_t{sliding.positions.sizes[d].size - 1} * sliding.stride.at[d] + std::abs(reach) + 1;
    x_units *= static_cast<double>(padded.at(d));
  }
  const double weight_units = 1.0 * steps * ImplicitArguments::kStepUnits * output_tiles * ImplicitArguments::kOutputs;
  if (x_units + weight_units > most_units) return std::nullopt;
  a.padded = box_of(padded);
  a.groups = view::Radix::of(groups);
  a.units = view::Radix::of(int64_t{steps} * ImplicitArguments::kStepUnits);
  a.output_tiles = view::Radix::of(output_tiles);
  a.x_units = static_cast<int>(x_units);
  a.weight_units = static_cast<int>(weight_units);

  const int64_t tiles = int64_t{output_tiles} * ceil_div(c.positions, ImplicitArguments::kPositions);
  const auto wanted = static_cast<int>(int64_t{resident_blocks} * multiprocessors / tiles);
  a.split_steps = ceil_div(steps, std::clamp(std::min(wanted, steps / least_split_steps), 1, most_splits));
  a.splits = ceil_div(steps, a.split_steps);
  return a;
}

void launch_implicit(Planner& planner, const jit::Choice& choice, ImplicitArguments a) {
  constexpr int unit_bytes = 16, threads = ImplicitArguments::kPackThreads;
  const ConvolutionArguments& c = a.convolution;
  const int64_t results = int64_t{c.outputs} * c.positions;
  ScratchLayout arrays;
  const std::size_t x = arrays.add(int64_t{a.x_units} * unit_bytes);
  const std::size_t weights = arrays.add(int64_t{a.weight_units} * unit_bytes);
  const std::size_t distances = arrays.add(a.units.size * sizeof(int));
  const std::size_t partials = arrays.add(a.splits > 1 ? a.splits * results * sizeof(float) : 0);
  Scratch scratch = planner.scratch();
  auto* memory = reinterpret_cast<gpu::u8*>(scratch.bytes(arrays.bytes()));
  a.x = memory + x;
  a.weights = memory + weights;
  a.distances = reinterpret_cast<int*>(memory + distances);
  a.partials = a.splits > 1 ? reinterpret_cast<float*>(memory + partials) : nullptr;

  const unsigned tiles = a.output_tiles.size * ceil_div(c.positions, ImplicitArguments::kPositions);
  planner.launch(choice, 0, {.grid = Dim3(ceil_div(a.x_units + a.weight_units, threads)), .block = threads}, a);
  planner.launch(choice, 1, {.grid = Dim3(tiles, a.splits), .block = ImplicitArguments::kThreads}, a);
  if (a.splits > 1) planner.launch(choice, 2, {.grid = Dim3(ceil_div<int64_t>(results, threads)), .block = threads}, a);
}

}  // namespace

void Convolution::check() const {
  const Check check("convolution");
  check.tensor("y", y, Types::f32);
  check.tensor("the weights", weights, Types::floats);
  if (is_empty(y)) return;
  check_window_input(check, x);
  window.check(check, window.extent(transposed ? x : y), window.extent(weights));
  if (transposed && (window.axes == 3 || window.padding != Axes{} || window.dilation != Axes{1, 1, 1}))
    check.fail("a transposed one has up to two axes, and no padding or dilation");
  if (inputs < 1) check.fail("it needs an input channel");

  const int64_t images = window.outer(x, inputs);
  const int64_t outputs = transposed ? weights.sizes.at(window.axes) : window.outer(weights, inputs);
  const auto has = [&](const char* name, const Tensor& tensor, int64_t inner, int64_t outer) {
    const auto [a, b, c] = window.extent(tensor);
    const std::array<Sizes, 3> by_axes{{{a, inner, outer, 1}, {a, b, inner, outer}, {a, b, c, inner * outer}}};
    check.shape(name, tensor, by_axes.at(window.axes - 1));
  };
  has("x", x, inputs, images);
  has("y", y, outputs, images);
  has("the weights", weights, transposed ? outputs : inputs, transposed ? inputs : outputs);
  (void)direct_launch(check, arguments_of(check, *this));
}

void Convolution::plan(Planner& planner) const {
  if (is_empty(y)) return;
  const Check check("convolution");
  const ConvolutionArguments arguments = arguments_of(check, *this);
  if (const auto implicit =
          may_round ? implicit_arguments(arguments, planner.profile().multiprocessors) : std::nullopt) {
    const jit::Choice& choice = planner.choose(ImplicitKey{});
    try {
      if (choice.plan.index == 0) return launch_implicit(planner, choice, *implicit);
    } catch (const Error& error) {  // it takes its scratch memory before it launches anything
      if (error.code() != ErrorCode::out_of_memory) throw;
      planner.engine().shared().log.once(
          LogLevel::warn, "the GPU is nearly full, so a convolution runs without tensor cores, which is slower");
    }
  }
  planner.launch(view::kDirectConvolution, direct_launch(check, arguments), arguments,
                 view::Radix::of(ceil_div(arguments.outputs, view::kDirectOutputs)));
}

jit::Ladder convolution_ladder(const Profile& profile) {
  const auto kernel = [&](const char* function, int shared_bytes) {
    Candidate candidate = view_kernel({"conv/implicit.cuh"}, std::string(function) + "<>");
    candidate.name = function;
    candidate.needs = mma_needs(profile);
    candidate.shared_bytes = shared_bytes;
    return candidate;
  };
  return {
      .subject = "large convolutions",
      .rungs = {{.name = "implicit product",
                 .kernels = {kernel("pack_convolution", 0),
                             kernel("implicit_convolution", ImplicitArguments::kSharedBytes), kernel("add_splits", 0)}},
                {.name = "general"}},
      .problem = family_problem(Convolution::family),
      .key = Convolution{}};
}

}  // namespace kiln::ops
