#include "ops/attention/launch.hpp"

#include <limits>
#include <utility>

#include "ops/attention/grid.hpp"
#include "ops/attention/operands.hpp"
#include "ops/attention/plan.hpp"
#include "ops/matmul/packed_y.hpp"

namespace kiln {
namespace ops {
namespace {

using gpu::attention::DirectLayout;
using gpu::attention::Form;
using gpu::attention::NewToken;
using gpu::attention::PortableLayout;
using gpu::attention::SlicedLayout;
using gpu::attention::TileLayout;

/// The chosen rung of one ladder.
struct AttentionKernels {
  jit::Choice choice;
  AttentionLayout layout;
  int resident_blocks = 0;
};

struct AttentionKey : AttentionKind {
  [[nodiscard]] jit::Ladder ladder(const Profile& profile) const { return attention_ladder(profile, *this).ladder; }

  [[nodiscard]] AttentionKernels load(jit::Engine& engine, jit::Choice choice) const {
    const AttentionLadder plan = attention_ladder(engine.profile(), *this);
    const std::size_t rung = choice.plan.index;
    const Candidate& main = plan.ladder.rungs[rung].kernels.back();
    // A dry run has no kernels.
    const auto* direct = std::get_if<DirectLayout>(&plan.layouts[rung]);
    const int bytes = direct != nullptr ? direct->bytes() : main.shared_bytes;
    const int resident = choice.kernels.empty() ? 0 : choice.kernels.back().occupancy(main.threads, bytes);
    return {std::move(choice), plan.layouts[rung], std::max(resident, 1)};
  }
};

struct Launcher {
  Planner& planner;
  const jit::Choice& choice;
  const gpu::attention::Operands& operands;
  const AttentionRoom& room;
  int sequences;
  Format value_format;
  const NewToken& token;

  [[nodiscard]] Predecessor::Packed packed() const {
    return {operands.packed_y.image, operands.packed_y};  // in y's own memory
  }

  void operator()(const DirectLayout& layout) const {
    const auto [arguments, grid] = split_launch(operands, sequences, layout, room);
    const std::int64_t blocks = std::int64_t{grid.x} * grid.y * grid.z;
    const Launch launch{.grid = grid,
                        .block = Dim3(layout.threads()),
                        .shared_bytes = keeps_apart(arguments, blocks, room) ? layout.bytes_apart() : layout.bytes(),
                        .cluster = arguments.clustered ? grid.x : 1};
    planner.launch(choice, 0, launch, arguments, token);
    planner.note({.packed = packed(), .attends = true, .full_blocks = room.resident_blocks > 1 ? 0 : blocks});
  }

  void operator()(const TileLayout& layout) const {
    for (const auto& [pass, prepare_blocks] : pass_launches(operands, sequences, layout, room)) {
      planner.launch(choice, 0, {.grid = prepare_blocks, .block = gpu::attention::kPrepareThreads}, pass);
      planner.launch(choice, 1, {.grid = Dim3(pass.shares), .block = Dim3(layout.threads())}, pass);
    }
    planner.note({.packed = packed()});
  }

  void operator()(const SlicedLayout& layout) const {
    const auto [arguments, blocks, merge] = sliced_launch(operands, sequences, layout, room);
    planner.launch(choice, 1, {.grid = blocks, .block = Dim3(layout.threads())}, arguments);
    if (arguments.splits > 1) planner.launch(choice, 0, merge, arguments);
  }

  /// Wide values take a launch for each part of their columns.
  void operator()(const PortableLayout& layout) const {
    for (int first = 0; first < operands.value_size; first += layout.value_size) {
      gpu::attention::Operands part = operands;
      part.value_size = std::min(layout.value_size, operands.value_size - first);
      part.v.data += row_bytes(value_format, first);
      part.y.data += first * sizeof(float);
      const SplitLaunch split = split_launch(part, sequences, layout, room);
      planner.launch(choice, 0, {.grid = split.grid, .block = Dim3(layout.threads())}, split.arguments);
    }
  }

  template <class Layout>
  void operator()(const Layout& layout) const {
    const SplitLaunch split = split_launch(operands, sequences, layout, room);
    planner.launch(choice, 0, {.grid = split.grid, .block = Dim3(layout.threads())}, split.arguments);
    planner.note(
        {.packed = packed(), .attends = true, .full_blocks = std::int64_t{split.grid.x} * split.grid.y * split.grid.z});
  }
};

gpu::attention::Operands operands_with(const Attention& operation, const AttentionShape& shape,
                                       const AttentionCells& cells) {
  gpu::attention::Operands operands = operands_of(operation, shape);
  if (cells.rows != nullptr && shape.keys > 0) {
    operands.cells = cells.rows;
    operands.cell_count = cells.count;
  }
  return operands;
}

/// For a kind that may have a form.
Form form_of(const AttentionKind& kind, const gpu::attention::Operands& o) {
  const auto is_small = [&](const gpu::attention::View& cache) {
    return cache.token >= 0 && cache.token < std::numeric_limits<int>::max() / o.cell_count;
  };
  const bool is_plain = o.mask_aligned && o.mask_heads == 1 && o.keys > 0 && o.keys % DirectLayout::kStepKeys == 0 &&
                        o.key_size == kind.size && o.value_size == kind.size && !o.causal && o.key_counts == nullptr &&
                        o.softcap == 0 && o.alibi_rate == 0 && is_small(o.k) && is_small(o.v);
  return is_plain ? Form::masked : Form::any;
}

/// Its values must be f16 on the tensor cores, and y is not there for a later pass to go on from.
bool can_pack(const AttentionLayout& layout, const AttentionShape& shape) {
  if (value_format(shape) == Format::bf16) return false;
  if (const auto* tiles = std::get_if<TileLayout>(&layout))
    return tiles->stages > 0 && shape.keys <= std::int64_t{tiles->keys} * gpu::attention::kMaxPassTiles;
  return std::holds_alternative<DirectLayout>(layout) || std::holds_alternative<gpu::attention::SplitLayout>(layout);
}

/// With no image unless the next step can read it.
gpu::PackedY packed_y(Planner& planner, const gpu::attention::Operands& o, const AttentionShape& shape) {
  const std::int64_t head_bytes = o.value_size * std::int64_t{sizeof(float)}, token_bytes = shape.heads * head_bytes;
  const bool is_dense = (shape.heads == 1 || o.y.head == head_bytes) && (o.queries == 1 || o.y.token == token_bytes) &&
                        (shape.sequences == 1 || o.y.sequence == o.queries * token_bytes);
  const std::int64_t tokens = std::int64_t{o.queries} * shape.sequences,
                     positions = gpu::round_up<std::int64_t>(tokens, 8);
  const auto reader = packed_reader(planner, o.y.data, std::int64_t{shape.heads} * o.value_size, tokens);
  if (!is_dense || !reader || reader->experts != nullptr ||
      std::cmp_greater(reader->bytes(positions), tokens * token_bytes))
    return {};
  return reader->in(o.y.data, positions);
}

bool may_have_form(const AttentionKind& kind, const AttentionShape& shape) {
  return takes_forms(kind) && shape.queries == 1;
}

}  // namespace

AttentionKind kind_of(const Attention& operation, const AttentionCells& cells) {
  const AttentionShape shape = checked(operation.shape);
  AttentionKind kind = kind_of(shape);
  if (may_have_form(kind, shape)) kind.form = form_of(kind, operands_with(operation, shape, cells));
  return kind;
}

void plan_attention(Planner& planner, const Attention& operation, const AttentionCells& cells, const RopeFirst* rope) {
  const AttentionShape shape = checked(operation.shape);
  if (shape.queries == 0) return;
  gpu::attention::Operands operands = operands_with(operation, shape, cells);
  AttentionKind kind = kind_of(shape);
  if (may_have_form(kind, shape)) kind.form = form_of(kind, operands);
  if (rope != nullptr && kind.form == Form::masked) kind.form = Form::roped;

  const int multiprocessors = std::max(planner.share().multiprocessors, 1);
  const AttentionKernels& kernels = planner.choose(AttentionKey{kind});
  const auto* direct = std::get_if<DirectLayout>(&kernels.layout);
  if (rope != nullptr && (direct == nullptr || direct->form != Form::roped)) rope->plan_apart();
  const NewToken token = rope != nullptr ? rope->token : NewToken{};
  if (can_pack(kernels.layout, shape)) operands.packed_y = packed_y(planner, operands, shape);
  Scratch scratch = planner.scratch();
  const AttentionRoom room{.multiprocessors = multiprocessors,
                           .resident_blocks = kernels.resident_blocks,
                           .flags = {scratch.flags(), Scratch::flag_count},
                           .mailboxes = {static_cast<std::byte*>(scratch.mailboxes()), Scratch::mailbox_bytes},
                           .scratch = [&](std::size_t bytes) { return scratch.bytes(bytes); }};
  std::visit(Launcher{planner, kernels.choice, operands, room, shape.sequences, value_format(shape), token},
             kernels.layout);
}

}  // namespace ops

void attention(const Device& device, const Attention& operation) {
  ops::Planner planner(*jit::Engine::of(device), operation.stream);
  ops::plan_attention(planner, operation);
}

Plan explain(const Device& device, const AttentionShape& shape) {
  const auto engine = jit::Engine::of(device);
  return engine->explain(ops::attention_ladder(engine->profile(), ops::kind_of(ops::checked(shape))).ladder);
}

}  // namespace kiln
