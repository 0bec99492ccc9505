// A convolution as a product on tensor cores, whose matrix of patches exists only in shared memory. A first kernel
// packs x, padded, and the weights as f16, in units of eight input channels. The product's depth runs over the taps of
// each such group of channels, so a position finds each unit at a fixed distance from its origin.
#pragma once

#include "conv/geometry.cuh"

namespace kiln::gpu::view {

struct ImplicitArguments {
  static constexpr int kOutputs = 64, kPositions = 128, kStepUnits = 8;  // of a block
  static constexpr int kThreads = kPositions, kPackThreads = 256;
  static constexpr int kStageBytes = (kOutputs + kPositions) * kStepUnits * 16, kSharedBytes = 2 * kStageBytes;

  ConvolutionArguments convolution;
  u8* x;            // [image][group][padded point]
  u8* weights;      // [tile of outputs][unit][output]
  int* distances;   // [unit]
  float* partials;  // [split][output][position]; null without splits
  BoxNumbering padded;
  Point lowest;  // where the padded box starts, as a reach
  Radix groups, units, output_tiles;
  int x_units, weight_units;
  int splits, split_steps;
};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "arch/matrix_load.cuh"
#include "arch/mma.cuh"
#include "tile/sum_tile.cuh"

namespace kiln::gpu::view {

template <class Channel>
KILN_INLINE uint4 pack_unit(const Channel& channel) {
  float v[8];
  KILN_UNROLL
  for (int i = 0; i < 8; i++) v[i] = load_one(channel(i), 0);
  return {pack_halves(v[0], v[1]), pack_halves(v[2], v[3]), pack_halves(v[4], v[5]), pack_halves(v[6], v[7])};
}

KILN_INLINE int padded_number(const ImplicitArguments& a, const Point& p, int plane) {
  const Radix(&sizes)[3] = a.padded.sizes;
  return ((plane * sizes[2].size + p.at[2]) * sizes[1].size + p.at[1]) * sizes[0].size + p.at[0];
}

KILN_INLINE void pack_input(const ImplicitArguments& a, u32 number) {
  const ConvolutionArguments& c = a.convolution;
  u32 plane = number;
  Point point = a.padded.take(plane);
  KILN_UNROLL
  for (int d = 0; d < 3; d++) point.at[d] += a.lowest.at[d] - c.sliding.padding.at[d];
  const int first = 8 * a.groups.inner(plane), channels = c.x.holds(point) ? c.inputs - first : 0;
  const u8* from = c.x.data + c.x.offset(point, first, a.groups.outer(plane));
  reinterpret_cast<uint4*>(a.x)[number] = pack_unit([&](int i) {
    return Row{const_cast<u8*>(from) + i * c.x.inner_stride, 0, i < channels, Element::f32, false};
  });
}

// Two neighbouring threads fill a sector of memory, and the others of a warp read neighbouring taps.
KILN_INLINE void pack_weights(const ImplicitArguments& a, u32 number) {
  constexpr int kOutputs = ImplicitArguments::kOutputs;
  const ConvolutionArguments& c = a.convolution;
  const u32 unit = a.units.inner(number / 2), output = a.units.outer(number / 2) * 2 + number % 2;
  u32 group = unit;
  const Point tap = c.sliding.taps.take(group);
  const Row first = c.weight(tap, 8 * group, output);
  reinterpret_cast<uint4*>(a.weights)[(output / kOutputs * a.units.size + unit) * kOutputs + output % kOutputs] =
      pack_unit([&](int i) {
        return Row{first.data + i * c.weights.inner_stride, 0, first.length > 0 && 8 * group + i < c.inputs,
                   first.element, false};
      });
  if (output > 0) return;
  Point reach = c.sliding.reach(tap);
  KILN_UNROLL
  for (int d = 0; d < 3; d++) reach.at[d] -= a.lowest.at[d];
  a.distances[unit] = group < a.groups.size ? padded_number(a, reach, group) : -1;
}

template <int = 0>
__global__ void __launch_bounds__(ImplicitArguments::kPackThreads) pack_convolution(const ImplicitArguments a) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const u32 number = blockIdx.x * blockDim.x + threadIdx.x;
  if (number < a.weight_units) {
    pack_weights(a, number);
  } else if (number - a.weight_units < a.x_units) {
    pack_input(a, number - a.weight_units);
  }
}

// A stage holds [unit][output] and then [unit][position]. Each warp has all outputs of 32 positions.
class ImplicitTile {
  using A = ImplicitArguments;
  static constexpr int kWeightBytes = A::kOutputs * A::kStepUnits * 16;

 public:
  KILN_INLINE explicit ImplicitTile(const A& a)
      : a_(a),
        first_position_(a.output_tiles.outer(blockIdx.x) * A::kPositions),
        first_output_(a.output_tiles.inner(blockIdx.x) * A::kOutputs) {
    const ConvolutionArguments& c = a.convolution;
    u32 image = lesser<int>(first_position_ + threadIdx.x, c.positions - 1);
    Point origin = c.sliding.positions.take(image);
    KILN_UNROLL
    for (int d = 0; d < 3; d++) origin.at[d] *= c.sliding.stride.at[d];
    x_ = reinterpret_cast<const uint4*>(a.x) + padded_number(a, origin, image * a.groups.size);
    weights_ = a.weights + (i64{first_output_} * a.units.size + threadIdx.x) * 16;
  }

  KILN_INLINE void look_up(int step) {
    KILN_UNROLL
    for (int i = 0; i < 2; i++) distances_[i] = reinterpret_cast<const int4*>(a_.distances)[2 * step + i];
  }

  // After look_up() of the same step.
  KILN_INLINE void fetch(int step, u8* stage) const {
    u8* const to = stage + threadIdx.x * 16;
    KILN_UNROLL
    for (int at = 0; at < kWeightBytes; at += A::kThreads * 16)
      start_copy(to + at, weights_ + i64{step} * kWeightBytes + at);
    KILN_UNROLL
    for (int unit = 0; unit < A::kStepUnits; unit++) {
      const int4 four = distances_[unit / 4];
      const int distance = unit % 4 == 0 ? four.x : unit % 4 == 1 ? four.y : unit % 4 == 2 ? four.z : four.w;
      start_copy_or_clear(to + kWeightBytes + unit * A::kPositions * 16, x_ + distance, distance >= 0);
    }
    commit_copies();
  }

  KILN_INLINE void multiply(const u8* stage) {
    const u32 weights = shared_address(stage) + (lane() / 16 * A::kOutputs + lane() % 16) * 16;
    const u32 x = shared_address(stage) + kWeightBytes +
                  (lane() / 8 % 2 * A::kPositions + warp_position() + lane() / 16 * 8 + lane() % 8) * 16;
    KILN_UNROLL
    for (int unit = 0; unit < A::kStepUnits; unit += 2) {
      u32 b[2][4];
      KILN_UNROLL
      for (int n = 0; n < 2; n++) load_matrices(b[n], x + (unit * A::kPositions + 16 * n) * 16);
      KILN_UNROLL
      for (int m = 0; m < 4; m++) {
        u32 w[4];
        load_matrices(w, weights + (unit * A::kOutputs + 16 * m) * 16);
        KILN_UNROLL
        for (int n = 0; n < 4; n++) mma_f16(sums_[m][n], w, b[n / 2][n % 2 * 2], b[n / 2][n % 2 * 2 + 1]);
      }
    }
  }

  // Through shared memory, so that a thread writes one position, and a warp neighbouring ones.
  KILN_INLINE void write(float* shared) {
    constexpr int kPitch = A::kPositions + 8;
    const ConvolutionArguments& c = a_.convolution;
    sums_.each([&](float sum, auto at) {
      shared[(16 * at.row + 8 * at.half + lane() / 4) * kPitch + warp_position() + 8 * at.column + lane() % 4 * 2 +
             at.odd] = sum;
    });
    __syncwarp();
    const int position = first_position_ + threadIdx.x, outputs = lesser(A::kOutputs, c.outputs - first_output_);
    const float* own = shared + threadIdx.x;
    if (position >= c.positions) return;
    if (a_.partials == nullptr && c.phases.count() > 1) {
      for (int o = 0; o < outputs; o++) store_one(c.result(position, first_output_ + o), 0, own[o * kPitch]);
      return;
    }
    u8* to = c.result(position, first_output_).data;
    i64 step = c.y.inner_stride;
    if (a_.partials != nullptr) {
      to = reinterpret_cast<u8*>(a_.partials + (i64{blockIdx.y} * c.outputs + first_output_) * c.positions + position);
      step = i64{4} * c.positions;
    }
#pragma unroll 8
    for (int o = 0; o < outputs; o++, to += step) *reinterpret_cast<float*>(to) = own[o * kPitch];
  }

 private:
  static KILN_INLINE int lane() { return threadIdx.x % kWarpSize; }
  static KILN_INLINE int warp_position() { return threadIdx.x / kWarpSize * 32; }

  const A& a_;
  int first_position_, first_output_;
  const uint4* x_;
  const u8* weights_;
  int4 distances_[2];
  SumTile<4, 4> sums_ = {};
};

template <int = 0>
__global__ void __launch_bounds__(ImplicitArguments::kThreads, 3) implicit_convolution(const ImplicitArguments a) {
  allow_next_kernel();
  ImplicitTile tile(a);
  const int first = blockIdx.y * a.split_steps;
  const int last = lesser<int>(first + a.split_steps, a.units.size / ImplicitArguments::kStepUnits) - 1;
  const auto stage = [&](int step) { return dynamic_shared() + (step & 1) * ImplicitArguments::kStageBytes; };
  wait_for_previous_kernel();

  // The first round only fetches.
  tile.look_up(first);
#pragma unroll 1
  for (int step = first - 1; step <= last; step++) {
    if (step < last) tile.fetch(step + 1, stage(step + 1));
    tile.look_up(lesser(step + 2, last));
    if (step >= first) tile.multiply(stage(step));
    wait_for_copies<0>();
    __syncthreads();
  }
  tile.write(reinterpret_cast<float*>(dynamic_shared()));
}

template <int = 0>
__global__ void __launch_bounds__(ImplicitArguments::kPackThreads) add_splits(const ImplicitArguments a) {
  const ConvolutionArguments& c = a.convolution;
  allow_next_kernel();
  const u32 number = blockIdx.x * blockDim.x + threadIdx.x, all = c.outputs * c.positions;
  const Row y = c.result(number % c.positions, number / c.positions);
  wait_for_previous_kernel();
  if (number >= all) return;
  float sum = 0;
#pragma unroll 4
  for (int split = 0; split < a.splits; split++) sum += a.partials[u64{all} * split + number];
  store_one(y, 0, sum);
}

}  // namespace kiln::gpu::view
#endif
