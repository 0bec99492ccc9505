// What the host and the measuring kernels share.
#pragma once

namespace kiln::measure {

constexpr int block_threads = 256;
constexpr int read_threads = 512;
constexpr int reference_tile = 64;

// One vector of activations and where its results go, as offsets in elements.
struct VectorPlace {
  long long x;
  long long y;
};

struct ReferenceArguments {
  double* y;
  const float* x;
  const float* weights;
  const VectorPlace* places;
  long long vectors;
  long long rows;
  long long columns;
};

struct TokenError {
  double error_squares;
  double reference_squares;
  double largest_error;
};

struct CompareArguments {
  TokenError* tokens;
  const float* results;
  const double* reference;
  long long length;
  long long stride;
};

}  // namespace kiln::measure
