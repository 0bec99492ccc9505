// Attention for the up to eight rows of one token, over a cache of 16-bit floats. What counts here is the time from the
// previous kernel's end to this one's, which is mostly that of its instructions. So all that needs no data is done
// before the wait, and a generated kernel leaves out what its Form rules out. That also leaves half of a
// multiprocessor's registers to the products before and after it.
#pragma once

#include "attention/direct_heads.cuh"
#include "attention/direct_results.cuh"
#include "attention/direct_warp.cuh"
#include "kiln/pdl.cuh"

namespace kiln::gpu::attention {

template <class KeyFormat, class ValueFormat, int KeySize, int ValueSize, int Warps, int FormNumber = 0>
struct DirectConfig {
  using K = KeyFormat;
  using V = ValueFormat;
  static constexpr int kKeySize = KeySize, kValueSize = ValueSize;
#if KILN_HAS_CLUSTER
  static constexpr DirectLayout kLayout{KeySize, ValueSize, Warps, true, Form(FormNumber)};
#else
  static constexpr DirectLayout kLayout{KeySize, ValueSize, Warps, false, Form(FormNumber)};
#endif
  static constexpr int kThreads = kLayout.threads(), kBlocksPerSm = kLayout.blocks_per_sm();
};

// A lane's part of what must be known of a step before its keys are fetched.
template <class C>
struct DirectStep {
  typename DirectWarp<C>::Glimpse mask;
  int cell;
};

template <class C>
KILN_INLINE void run_direct(const SplitArguments& a, const NewToken& token) {
  using Head = StagedHead<C>;
  using Results = DirectResults<C>;
  constexpr DirectLayout kLayout = C::kLayout;
  constexpr int kRows = DirectLayout::kRows, kKeys = DirectLayout::kStepKeys;
  constexpr bool kMasked = kLayout.form != Form::any, kRoped = kLayout.form == Form::roped;
  static_assert(kLayout.bytes() <= KILN_SHARED_BYTES && (kLayout.warps & (kLayout.warps - 1)) == 0);
  const Operands& o = a.operands;
  const int warp = warp_uniform(threadIdx.x / kWarpSize), team = warp / kLayout.slices();

  KvHead kv(o, blockIdx.z, blockIdx.y);
  Head head(o, token, kv, 0);
  const int step_keys = a.splits * kLayout.teams() * kKeys;
  int key = (team * a.splits + blockIdx.x) * kKeys;
  const int guess = kv.guessed_cell(o, key + lane_index() % kKeys);
  DirectWarp<C> own(o, kv, warp);
  const auto cell_of = [&](int first_key) { return kv.listed_cell(o, first_key + lane_index() % kKeys); };
  const auto look_up = [&](int first_key) { return DirectStep<C>{own.glimpse(first_key), cell_of(first_key)}; };
  own.aim_keys(guess);
  own.aim_values(guess);
  prefetch_steps<typename C::K, typename C::V>(o, kv, key, step_keys);
  Results::open(a);
  wait_for_previous_kernel();
  allow_next_kernel();

  // The first step is fetched before the mask is known. Later ones are looked up two steps ahead.
  const bool has_keys = key < o.keys;
  MaskRun<4> mask{};
  int cell = guess;
  DirectStep<C> next{}, later{};
  if (Head::is_needed(0)) head.load();
  if (has_keys) {
    own.load_keys();
    mask = own.load_mask(key), cell = cell_of(key);
    if (!kRoped) own.load_values();
    next = look_up(key + step_keys), later = look_up(key + 2 * step_keys);
  }
  if (!kMasked) kv.count_keys(o);
  if (Head::is_needed(0)) head.stage();
  if (Head::kHeads > Head::kAtOnce && Head::is_needed(Head::kAtOnce)) {
    Head more(o, token, kv, Head::kAtOnce);
    more.load();
    more.stage();
  }
  __syncthreads();
  own.begin(o.keys - kv.keys);
  if (has_keys && o.cells != nullptr && __any_sync(kAllLanes, cell != guess)) {
    own.aim_keys(cell), own.aim_values(cell), own.load_keys();
    if (!kRoped) own.load_values();
  }
  if (kRoped && has_keys) own.load_values(), own.replace_key(Head::new_row(), Head::new_key());

  for (bool shown = !own.hides_all(mask); key < kv.keys; shown = true) {
    float scores[4];
    if (shown) own.multiply_keys(scores);
    int next_key = key + step_keys;
    for (; next_key < kv.keys && own.hides_all(next.mask); next_key += step_keys)
      next = later, later = look_up(next_key + 2 * step_keys);
    if (next_key < kv.keys) own.aim_keys(next.cell), own.load_keys();
    if (next_key + step_keys < kv.keys && !own.hides_all(later.mask)) own.prefetch(later.cell);
    if (shown) own.weigh(scores, key, mask), own.multiply_values(scores, mask);
    if ((key = next_key) >= kv.keys) break;
    mask = own.load_mask(key);
    own.aim_values(next.cell), own.load_values();
    next = later, later = look_up(key + 2 * step_keys);
  }

  const int last_warp = warp_uniform(threadIdx.x / kWarpSize),
            last_team = last_warp / kLayout.slices();  // anew, for registers
  own.leave_sums(reinterpret_cast<float*>(dynamic_shared() + last_team * kLayout.team_bytes()),
                 Results::stats() + last_team * kRows);
  Results::write(a, last_warp);
}

template <class C>
__global__ void __launch_bounds__(C::kThreads, C::kBlocksPerSm)
    direct(const SplitArguments a, const KILN_GRID_CONSTANT NewToken token) {
  run_direct<C>(a, token);
}

}  // namespace kiln::gpu::attention
