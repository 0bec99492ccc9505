#include "ops/recurrent/chunked.hpp"

#include "ops/general.hpp"
#include "ops/strided.hpp"
#include "platform/text.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using std::int64_t;
using text::cat;
using view::Chunking;
using view::ChunkLayout;

constexpr int64_t least_tokens = 24;
constexpr int64_t most_pass_bytes = 32 << 20;  // so that what is prepared stays in the L2 cache

std::optional<Chunking> chunking_of(const Recurrence& r) {
  const int64_t columns = r.k.sizes[0];
  if (r.update > Update::mamba || r.keys_outermost || columns > ChunkLayout::kColumns || columns % 8 != 0 ||
      r.v.sizes[0] < 8 || !r.states.are_aligned() || !has_dense_rows(r.v) || !has_dense_rows(r.y)) {
    return std::nullopt;
  }
  if (r.update == Update::delta) return r.gate.sizes[0] == 1 ? Chunking::delta : Chunking::delta_by_column;
  return r.gate.sizes[0] == 1 ? std::optional(Chunking::mamba) : std::nullopt;
}

}  // namespace

jit::Ladder ChunkKey::ladder(const Profile& /*profile*/) const {
  constexpr std::array names{"delta", "delta_by_column", "mamba"};
  const char* kind = names.at(static_cast<int>(chunking));
  const ChunkLayout layout{chunking};
  const auto kernel = [&](const char* header, const char* function, const std::string& further, int shared_bytes) {
    Candidate candidate = view_kernel({header}, cat(function, "<Chunking::", kind, further, ">"));
    candidate.name = cat(function, " (", kind, ")");
    candidate.needs = {Feature::mma_k8, Feature::mma_k16, Feature::cp_async};
    candidate.shared_bytes = shared_bytes;
    return candidate;
  };
  jit::Ladder result{
      .subject = cat("a long recurrence (", kind, ")"), .problem = family_problem(Recurrence::family), .key = *this};
  for (const int stages : {2, 1}) {
    result.rungs.push_back(
        {.name = cat("chunks in ", stages, stages > 1 ? " stages" : " stage"),
         .kernels = {
             kernel("recurrent/chunk_prepare.cuh", "prepare_chunks", "", layout.prepare_bytes()),
             kernel("recurrent/chunk_scan.cuh", "scan_chunks", cat(", ", stages), stages * layout.stage_bytes())}});
  }
  result.rungs.push_back({.name = "general"});
  return result;
}

bool plan_chunks(Planner& planner, const Recurrence& recurrence, int64_t tokens, view::StateArguments states) {
  const std::optional<Chunking> chunking = chunking_of(recurrence);
  if (!chunking || tokens < least_tokens) return false;
  const jit::Choice& choice = planner.choose(ChunkKey{*chunking});
  if (choice.plan.name == "general") return false;

  const ChunkLayout layout{*chunking};
  const auto [rows, heads, all_tokens, sequences] = recurrence.v.sizes;
  const int64_t key_heads = layout.by_column() ? heads : recurrence.k.sizes[1];
  const int64_t key_bytes = sequences * key_heads * layout.key_bytes();
  const int64_t chunk_bytes = key_bytes + sequences * heads * ChunkLayout::kHeadBytes;
  const int64_t all_chunks = ceil_div<int64_t>(tokens, ChunkLayout::kTokens);
  const int64_t most_chunks =
      ceil_div(all_chunks, ceil_div(all_chunks, std::max<int64_t>(most_pass_bytes / chunk_bytes, 1)));
  Scratch scratch = planner.scratch();
  auto* const memory = reinterpret_cast<gpu::u8*>(scratch.bytes(most_chunks * chunk_bytes));

  for (int64_t first = 0; first < tokens; first += most_chunks * ChunkLayout::kTokens) {
    const int64_t count = std::min(tokens - first, most_chunks * ChunkLayout::kTokens);
    const auto chunks = static_cast<int>(ceil_div<int64_t>(count, ChunkLayout::kTokens));
    view::ChunkArguments pass{arguments_of(recurrence, first, count), memory, memory + chunks * key_bytes, chunks};
    pass.recurrence.states = std::exchange(states, resumed(states, states.snapshots - 1));
    const int64_t batches = ceil_div<int64_t>(heads / key_heads, ChunkLayout::kWarps);
    planner.launch(choice, 0, {.grid = Dim3(chunks, key_heads * batches, sequences), .block = ChunkLayout::kThreads},
                   pass);
    planner.launch(choice, 1,
                   {.grid = Dim3(ceil_div<int64_t>(rows, ChunkLayout::kBlockRows), heads, sequences),
                    .block = ChunkLayout::kThreads},
                   pass);
  }
  return true;
}

std::vector<jit::Ladder> chunked_ladders() {
  constexpr std::size_t late_turn = 6;  // a model needs one of them at most
  std::vector<jit::Ladder> ladders;
  for (const Chunking kind : {Chunking::delta, Chunking::delta_by_column, Chunking::mamba})
    ladders.emplace_back(ChunkKey{kind}.ladder()).turn = late_turn;
  return ladders;
}

}  // namespace kiln::ops
