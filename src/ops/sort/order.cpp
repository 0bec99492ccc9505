#include "ops/sort/order.hpp"

#include <bit>
#include <cmath>

#include "ops/strided.hpp"
#include "sort/sort.cuh"
#include "sort/top_k.cuh"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using gpu::u64;
using view::SortArguments;
using view::TopKArguments;

constexpr int longest_part = TopKArguments::kHeld * view::kMaxTeam;
constexpr std::int64_t longest_row = 1 << 27;  // four runs of it are still counted in 32 bits

void check_order(const Check& check, const Tensor& y, const Tensor& x) {
  check.tensor("y", y, Types::i32);
  check.tensor("x", x, Types::f32);
  check.shape("y", y, {std::min(y.sizes[0], x.sizes[0]), x.sizes[1], x.sizes[2], x.sizes[3]});
  if (x.sizes[0] > longest_row) check.fail("x is " + describe(x) + ", but a row may have up to 2^27 elements");
  (void)check.count(
      "blocks", {ceil_div<std::int64_t>(x.sizes[0], SortArguments::kMergeThreads), x.sizes[1], x.sizes[2], x.sizes[3]});
}

/// Two arrays of entries, which the rounds write in turn.
class Rounds {
 public:
  Rounds(Planner& planner, std::int64_t entries)
      : scratch_(planner.scratch()),
        first_(reinterpret_cast<u64*>(scratch_.bytes(2 * entries * sizeof(u64)))),
        second_(first_ + entries) {}

  [[nodiscard]] u64* after(const u64* last) const { return last == first_ ? second_ : first_; }

 private:
  Scratch scratch_;
  u64 *first_, *second_;
};

/// Two rounds take least time if they are about equally long. Many rows fill the GPU with the longest parts.
int part_length(int length, int k, std::int64_t rows, int multiprocessors) {
  constexpr int shortest = 2048, worth_a_round = 8192;
  const bool is_full = rows * length >= std::int64_t{multiprocessors} * longest_part;
  if (length <= (is_full || k == 1 || k > shortest / 4 ? longest_part : worth_a_round)) return length;
  const int balanced =
      std::max({static_cast<int>(std::sqrt(1.0 * length * k)), 2 * k, is_full ? 2 * shortest : shortest});
  return std::min(gpu::round_up(balanced, shortest), longest_part);
}

}  // namespace

void Sort::check() const { check_order(Check("argsort"), y, x); }

void Sort::plan(Planner& planner) const {
  if (is_empty(y)) return;
  const auto length = static_cast<int>(x.sizes[0]);
  const auto rows = static_cast<unsigned>(rows_of(x));
  SortArguments arguments{strided(y), strided(x), numbering_of(x), nullptr, nullptr, length, 0, {}, upwards ? ~0U : 0};
  arguments.run = std::clamp<int>(static_cast<int>(std::bit_ceil<unsigned>(length)), 2 * gpu::kWarpSize,
                                  SortArguments::kLongestRun);
  std::optional<Rounds> rounds;
  if (length > arguments.run) rounds.emplace(planner, std::int64_t{rows} * length);
  const auto launch = [&](const view::GeneralKernel& kernel, int block_entries, int threads, int sorted) {
    arguments.from = arguments.to;
    arguments.to = rounds && sorted < length ? rounds->after(arguments.from) : nullptr;
    arguments.blocks_of_a_row = view::Radix::of(ceil_div(length, block_entries));
    planner.launch(kernel, {.grid = rows * arguments.blocks_of_a_row.size, .block = Dim3(threads)}, arguments);
    arguments.run = sorted;
  };
  launch(view::kSortRuns, arguments.run, arguments.run / 2, arguments.run);
  constexpr int threads = SortArguments::kMergeThreads;
  while (arguments.run < length) launch(view::kMergeRuns, threads, threads, arguments.run * SortArguments::kWays);
}

void TopK::check() const { check_order(Check("top_k"), y, x); }

void TopK::plan(Planner& planner) const {
  if (is_empty(y)) return;
  const auto k = static_cast<int>(y.sizes[0]);
  if (x.sizes[0] > longest_part && 2 * k > longest_part) return Sort{y, x}.plan(planner);
  const std::int64_t rows = rows_of(x);
  const int multiprocessors = planner.profile().multiprocessors;
  TopKArguments a{strided(y), strided(x), numbering_of(x), nullptr, nullptr, 0, static_cast<int>(x.sizes[0]), 0, k,
                  {},         0};
  std::optional<Rounds> rounds;
  do {
    a.length = a.left;
    a.part_length = part_length(a.length, k, rows, multiprocessors);
    const int parts = ceil_div(a.length, a.part_length);
    a.parts = view::Radix::of(parts);
    a.left = (parts - 1) * k + std::min(k, a.length - (parts - 1) * a.part_length);
    if (parts > 1 && !rounds) rounds.emplace(planner, rows * a.left);
    a.from = a.to;
    a.to = parts > 1 && rounds ? rounds->after(a.from) : nullptr;

    // Few blocks end soonest with many threads, and many blocks with few.
    const int wanted = rows * parts > multiprocessors ? TopKArguments::kHeld : 4;
    const int threads = std::min(gpu::round_up(ceil_div(a.part_length, wanted), gpu::kWarpSize), view::kMaxTeam);
    a.held = ceil_div(a.part_length, threads);
    planner.launch(view::kTopK, {.grid = Dim3(rows * parts), .block = Dim3(threads)}, a);
  } while (a.to != nullptr);
}

}  // namespace kiln::ops
