#include "ops/matmul/launch.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "formats/weights.hpp"
#include "ops/aligned.hpp"
#include "ops/scratch.hpp"
#include "ops/share.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using std::int64_t;
using Family = Method::Family;

constexpr int most_threads = 1024;
constexpr int64_t most_slots = 65535;  // a grid's y and z

/// In the order of Activation. GELU's tanh form and ReLU are both a gate times a sigmoid.
constexpr float unbounded = std::numeric_limits<float>::infinity();
constexpr std::array<gpu::Glu, 4> glus{{
    {1, 0, unbounded, 0},
    {1.5957691216F, 0.0713548163F, unbounded, 0},
    {std::numeric_limits<float>::max(), 0, unbounded, 0},
    {1.702F, 0, 7, 1},
}};

Extent extent_of(const gpu::Product& p) { return {p.tiles, p.spans, p.slots, p.experts != nullptr ? p.matrices : 0}; }

/// The same product from token `first` on.
Matmul part_of(const Weights& weights, Matmul product, int64_t first, int64_t count) {
  const int64_t slot = first * std::max(product.experts_used, 1);
  const int64_t y_offset = slot * (product.y_stride != 0 ? product.y_stride : weights.shape().rows);
  product.tokens = count;
  product.y += y_offset;
  product.x +=
      (product.x_per_expert ? slot : first) * (product.x_stride != 0 ? product.x_stride : weights.shape().columns);
  if (product.residual != nullptr) product.residual += y_offset;
  if (product.experts != nullptr) product.experts += slot;
  return product;
}

}  // namespace

MatmulProblem problem_of(const Weights& weights, const Matmul& product) {
  return {weights.shape(), product.tokens, product.gate != nullptr, product.experts_used};
}

gpu::Product describe(const Weights& weights, const Matmul& product) {
  const bool gated = product.gate != nullptr;
  const auto& up = Weights::State::of(weights);
  const auto& gate = gated ? Weights::State::of(*product.gate) : up;
  const auto rows = static_cast<int>(up.shape.rows);
  const auto columns = static_cast<int>(up.shape.columns);
  const int piece = quant::info_of(up.shape.format).strip.piece;
  const int pieces = ceil_div(columns, piece);
  const int x_stride = product.x_stride != 0 ? static_cast<int>(product.x_stride) : columns;
  const int y_stride = product.y_stride != 0 ? static_cast<int>(product.y_stride) : rows;
  const int slots_per_token = std::max(product.experts_used, 1);
  const bool y_in_pairs = !gated && is_aligned(product.y, 8) && y_stride % 2 == 0 && rows % 2 == 0;
  return {.weights = {up.strips(), gate.strips()},
          .gains = {up.gains(), gate.gains()},
          .biases = {product.bias, gated ? product.gate_bias : product.bias},
          .x = product.x,
          .y = product.y,
          .residual = product.residual,
          .experts = product.experts,
          .matrix_bytes = up.matrix_bytes,
          .x_stride = x_stride,
          .y_stride = y_stride,
          .rows = rows,
          .columns = columns,
          .matrices = static_cast<int>(up.shape.matrices),
          .tiles = ceil_div(rows, gated ? 8 : 16),
          .spans = ceil_div(pieces, 4),
          .whole_spans = is_aligned(product.x, 16) && x_stride % 4 == 0 ? columns / (4 * piece) : 0,
          .short_span = pieces % 4 != 0 ? pieces / 4 : -1,
          .short_quarters = pieces % 4,
          .slots = static_cast<int>(product.tokens) * slots_per_token,
          .slots_per_x = product.x_per_expert ? 1 : slots_per_token,
          .glu = glus.at(static_cast<std::size_t>(product.activation)),
          .gated = gated,
          .plain = y_in_pairs && product.bias == nullptr && product.residual == nullptr,
          .y_in_pairs = y_in_pairs,
          .skips = false};
}

int64_t MatmulKernels::most_tokens(const Weights& weights, const Matmul& product) const {
  if (method_.streams() && product.experts == nullptr)
    return method_.math == Method::Math::f32 ? most_exact_stream_tokens : method_.shape.tokens;
  int64_t slots = most_slots;
  if (!method_.streams() && method_.family != Family::plain) {
    const int64_t slot_bytes =
        ceil_div<int64_t>(weights.shape().columns, format_.strip.span()) * method_.token_bytes(format_);
    slots = std::min(slots, most_packed_bytes / slot_bytes);
    if (slots > method_.shape.tokens) slots -= slots % method_.shape.tokens;
  }
  return std::max<int64_t>(slots / std::max(product.experts_used, 1), 1);
}

void MatmulKernels::run(const Weights& weights, const Matmul& product, bool skips) const {
  const auto scope = engine_.enter();
  const Profile& profile = profile_on(engine_, product.stream);
  const int64_t step = most_tokens(weights, product);
  for (int64_t first = 0; first < product.tokens; first += step) {
    gpu::Product part = describe(weights, part_of(weights, product, first, std::min(step, product.tokens - first)));
    part.skips = skips && product.experts != nullptr;
    const Extent extent = extent_of(part);
    if (method_.family == Family::vector) {
      launch(part, plan_vector(method_, format_, {&extent, 1}, profile), product.stream);
    } else if (method_.streams()) {
      const auto plan = [&] { return plan_stream(method_, format_, extent, profile); };
      launch(part, stream_plans_->get({extent, profile.multiprocessors}, plan), product.stream);
    } else if (method_.family == Family::library) {
      launch_library(part, weights, product.gate, product.stream);
    } else if (method_.family == Family::plain) {
      const Dim3 grid(ceil_div(extent.tiles, method_.shape.warps), part.slots);
      kernels_[0].launch({.grid = grid, .block = Dim3(gpu::kWarpSize, method_.shape.warps), .stream = product.stream},
                         part);
    } else {
      launch(part, plan_tiles(method_, format_, extent, profile), product.stream);
    }
  }
}

void MatmulKernels::launch(const gpu::Product& product, const StreamPlan& plan, Stream stream) const {
  gpu::StreamGeometry geometry = plan.geometry;
  std::optional<Scratch> scratch;
  if (plan.grid.x > 1 && !geometry.paired) geometry.mailboxes = scratch.emplace(engine_, stream).mailboxes();
  kernels_[0].launch({.grid = plan.grid,
                      .block = plan.block,
                      .stream = stream,
                      .shared_bytes = plan.shared_bytes,
                      .cluster = geometry.paired ? 2U : 1U},
                     product, geometry);
}

void MatmulKernels::launch(const gpu::Product& product, const VectorPlan& plan, Stream stream) const {
  launch(gpu::VectorProducts{{product}, nullptr, 0}, plan, stream);
}

void MatmulKernels::launch(const gpu::VectorProducts& products, const VectorPlan& plan, Stream stream) const {
  kernels_[0].launch({.grid = plan.grid, .block = plan.block, .stream = stream, .shared_bytes = plan.shared_bytes},
                     products, plan.geometry);
}

void MatmulKernels::run(std::span<const GroupPart> parts, const InputNorm& norm) const {
  gpu::VectorProducts products{{}, norm.weight, norm.epsilon};
  std::array<Extent, gpu::VectorProducts::kMost> extents{};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    products.parts[i] = describe(*parts[i].weights, parts[i].product);
    extents.at(i) = extent_of(products.parts[i]);
  }
  if (!is_aligned(norm.weight, 16)) products.parts[0].whole_spans = 0;
  const auto scope = engine_.enter();
  Stream stream = parts[0].product.stream;
  launch(products, plan_vector(method_, format_, std::span(extents).first(parts.size()), profile_on(engine_, stream)),
         stream);
}

void MatmulKernels::launch(const gpu::Product& product, const TilePlan& plan, Stream stream) const {
  const Extent extent = extent_of(product);
  const bool experts = product.experts != nullptr;
  const int64_t positions = most_positions(extent);
  const int segments = product.spans / plan.segment_spans;
  ScratchLayout layout;
  const std::size_t image = layout.add(positions * product.spans * method_.token_bytes(format_));
  const std::size_t units = layout.add(segments * positions * sizeof(float));
  const std::size_t places = layout.add(experts ? (product.slots + 1) * sizeof(int) : 0);
  const std::size_t slots = layout.add(experts ? positions * sizeof(int) : 0);
  const std::size_t batches = layout.add(experts ? most_batches(extent, method_.shape.tokens) * sizeof(gpu::Batch) : 0);

  Scratch scratch(engine_, stream);
  std::byte* base = scratch.bytes(layout.bytes());
  const gpu::Packed packed{.image = reinterpret_cast<gpu::u8*>(base + image),
                           .units = reinterpret_cast<float*>(base + units),
                           .positions = static_cast<int>(positions),
                           .segment_spans = plan.segment_spans,
                           .position_of_slot = reinterpret_cast<int*>(base + places) + 1,
                           .slot_at_position = reinterpret_cast<int*>(base + slots),
                           .batches = reinterpret_cast<gpu::Batch*>(base + batches),
                           .batch_count = reinterpret_cast<int*>(base + places)};
  const gpu::Schedule schedule{plan.whole_tiles, plan.share, plan.take_turns,
                               plan.splits ? scratch.mailboxes() : nullptr};
  if (experts) kernels_[2].launch({.block = most_threads, .stream = stream}, product, packed, method_.shape.tokens);
  pack(product, packed, plan.pack_threads, stream);
  kernels_[0].launch({.grid = Dim3(plan.blocks), .block = Dim3(method_.threads(format_)), .stream = stream}, product,
                     packed, schedule);
}

void MatmulKernels::pack(const gpu::Product& product, const gpu::Packed& packed, int threads, Stream stream) const {
  kernels_[1].launch({.grid = Dim3(product.slots / product.slots_per_x, product.spans / packed.segment_spans),
                      .block = Dim3(threads),
                      .stream = stream},
                     product, packed);
}

}  // namespace kiln::ops
