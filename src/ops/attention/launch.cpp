#include "jit/lazy.hpp"
#include "kiln/attention.hpp"
#include "ops/attention/grid.hpp"
#include "ops/attention/operands.hpp"
#include "ops/attention/plan.hpp"
#include "ops/scratch.hpp"
#include "ops/share.hpp"

namespace kiln {
namespace ops {
namespace {

using gpu::attention::Operands;
using gpu::attention::TileLayout;

/// The chosen rung of one ladder, loaded.
struct Method {
  std::vector<Kernel> kernels;
  AttentionLayout layout;
  int resident_blocks = 0;
};

class Methods {
 public:
  explicit Methods(jit::Engine& engine) : engine_(engine) {}

  const Method& of(const AttentionKind& kind) {
    return methods_.get(kind, [&] {
      const AttentionLadder plan = attention_ladder(engine_.profile(), kind);
      jit::Choice choice = engine_.select(plan.ladder);
      const Candidate& main = plan.ladder.rungs[choice.plan.index].kernels.back();
      int resident = 0;
      engine_.driver().occupancy(&resident, jit::function_of(choice.kernels.back()), main.threads, main.shared_bytes);
      return Method{std::move(choice.kernels), plan.layouts[choice.plan.index], std::max(resident, 1)};
    });
  }

 private:
  jit::Engine& engine_;
  jit::LazyMap<AttentionKind, Method> methods_;
};

struct Launcher {
  const Method& method;
  const Operands& operands;
  const AttentionRoom& room;
  int sequences;
  Stream stream;

  void operator()(const TileLayout& layout) const {
    for (const auto& [pass, prepare_blocks] : pass_launches(operands, sequences, layout, room)) {
      launch(method.kernels[0], prepare_blocks, gpu::attention::kPrepareThreads, pass);
      launch(method.kernels[1], pass.shares, layout.threads(), pass);
    }
  }

  template <class Layout>
  void operator()(const Layout& layout) const {
    const SplitLaunch split = split_launch(operands, sequences, layout, room);
    launch(method.kernels[0], split.grid, layout.threads(), split.arguments);
  }

  template <class Arguments>
  void launch(const Kernel& kernel, Dim3 grid, unsigned threads, const Arguments& arguments) const {
    kernel.launch({.grid = grid, .block = threads, .stream = stream}, arguments);
  }
};

}  // namespace
}  // namespace ops

void attention(const Device& device, const Attention& operation) {
  const AttentionShape shape = ops::checked(operation.shape);
  if (shape.queries == 0) return;
  const ops::Operands operands = ops::operands_of(operation, shape);

  const auto engine = jit::Engine::of(device);
  const auto scope = engine->enter();
  const ops::Method& method = engine->extension<ops::Methods>().of(ops::kind_of(shape));
  ops::Scratch scratch(*engine, operation.stream);
  const ops::AttentionRoom room{
      .multiprocessors = ops::profile_on(*engine, operation.stream).multiprocessors,
      .resident_blocks = method.resident_blocks,
      .flags = {scratch.flags(), ops::Scratch::flag_count},
      .mailboxes = {static_cast<std::byte*>(scratch.mailboxes()), ops::Scratch::mailbox_bytes},
      .scratch = [&](std::size_t bytes) { return scratch.bytes(bytes); }};
  std::visit(ops::Launcher{method, operands, room, shape.sequences, operation.stream}, method.layout);
}

Plan explain(const Device& device, const AttentionShape& shape) {
  const auto engine = jit::Engine::of(device);
  return engine->explain(ops::attention_ladder(engine->profile(), ops::kind_of(ops::checked(shape))).ladder);
}

}  // namespace kiln
