#pragma once

#include "measure/attention_case.hpp"

namespace kiln::measure {

enum class Masking {
  none,
  causal,  ///< by the flag
  tensor,  ///< causal too, but by a mask that the kernels must read
};

struct AttentionResult {
  Plan plan;
  double microseconds = 0;
  double kv_bytes = 0;
  double operations = 0;  ///< two for each multiply and add on a key that is seen
  Deviation deviation;    ///< of up to about 256 rows, evenly spread
  bool correct = false;   ///< those are within the class, and all results are finite
};

/// Checks and times attention on random inputs, with enough copies of the KV cache to defeat the L2 cache.
AttentionResult bench_attention(const Gpu& gpu, const AttentionShape& shape, Masking masking);

}  // namespace kiln::measure
