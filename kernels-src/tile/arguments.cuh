// What the host and the kernels of a layer share. In all of them, the blockDim.x threads of a team work on one row.
#pragma once

#include "tile/operand.cuh"

namespace kiln::gpu::view {

constexpr int kLayerThreads = 256;
// Told that so many blocks an SM are enough, the assembler spends registers on starting all loads at once.
constexpr int kLayerBlocks = 4;

// For kernels that treat each element alone: a block takes a chunk of each of blockDim.y rows.
struct Chunks {
  int rows, length;
  Radix per_row;
};

// Chooses one of a table's rows for each row of the operation.
struct Lookup {
  i64 stride, count;
  Operand numbers;
};

// In the order of kiln::Op. Those that take an operand come first.
enum class Op {
  add,
  subtract,
  multiply,
  divide,
  swiglu_oai,
  scale,
  clamp,
  relu,
  silu,
  gelu,
  gelu_erf,
  gelu_quick,
  sigmoid,
  tanh
};

KILN_INLINE constexpr bool takes_operand(Op op) { return op <= Op::swiglu_oai; }

struct ElementwiseArguments {
  static constexpr int kQuads = 2;  // a thread
  static constexpr int kMaxSteps = 4, kMaxOperands = 2;

  enum class Table { none, y, x, operand };
  struct Step {
    Op op;
    float a, b;
  };

  Chunks chunks;
  Table table;
  int step_count;
  Step steps[kMaxSteps];
  Operand y, x, operands[kMaxOperands];
  Lookup lookup;
};

// When quantising, so many lanes make a block.
constexpr int kBlockLanes = 4;

// Between floats and blocks. The lookup, if there is one, is into the blocks.
struct BlockArguments {
  Chunks chunks;
  Operand floats, blocks;
  Lookup lookup;
};

// The fast kernels that reduce a row keep it in registers, this many quads a thread.
constexpr int kHeldQuads = 4;
constexpr int kMaxTeam = 1024;
constexpr int kMaxHeavyTeam = 512;  // for kernels that may need more than 64 registers

struct NormArguments {
  int rows, length;
  float epsilon;
  bool centered;
  Operand y, x, residual, sum, weight, bias;
};

struct SoftmaxArguments {
  int rows, length;
  float scale;
  Divisor queries;
  Radix heads;
  int first_heads;   // the largest power of two among the heads; ALiBi gives the others the slopes in between
  float slope_step;  // log2 of the ratio of two neighbouring slopes of those
  Operand y, x, mask, sinks;
};

struct SumArguments {
  int rows, length;
  Operand y, x;
};

struct RopeArguments {
  static constexpr int kMaxParts = 3;

  struct Heads {
    Row first;
    i64 head_stride, token_stride, sequence_stride;
  };
  struct Part {
    int first_head;  // the parts' heads are numbered together
    int offset, dimensions;
    bool rotate;
    Heads x, y;
    Row norm_weight, slots;
    i64 slot_count;
  };

  int rows;
  Radix heads, tokens;
  bool neox, any_norm;
  float norm_epsilon;
  float log2_ratio;                  // of two neighbouring pairs' frequencies
  float slow_turns, fast_turns;      // turns a radian, for the pairs after and before YaRN's ramp
  float ramp_start, ramp_steepness;  // in pairs
  float magnitude;
  Row positions, factors;
  Part parts[kMaxParts];
};

// In the order of kiln::Scoring.
enum class Scoring { none, softmax, sigmoid, softmax_of_chosen };

struct RoutingArguments {
  static constexpr int kMaxExperts = 1024;
  int experts, used;
  Scoring scoring;
  bool normalize;
  float least_sum, scale;
  Operand chosen, weights, logits, bias;
};

struct CombineArguments {
  Chunks chunks;
  int slots;
  i64 slot_stride;
  Operand y, x, weights, residual;
};

}  // namespace kiln::gpu::view
