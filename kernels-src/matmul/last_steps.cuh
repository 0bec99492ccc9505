// What a product may do to each of its results: the gate, and a generated chain.
#pragma once

#include "map/chain.cuh"
#include "matmul/arguments.cuh"

// The emitter defines this for a specialised kernel. Its steps take no operands.
#ifndef KILN_EPILOGUE
#define KILN_EPILOGUE Chain<>
#endif

namespace kiln::gpu {

namespace view {
using Epilogue = KILN_EPILOGUE;
}

KILN_INLINE float apply_glu(const Glu& glu, float up, float gate) {
  // Comparisons, not fminf, so that a NaN stays one.
  const float g = gate > glu.limit ? glu.limit : gate;
  const float u = up > glu.limit ? glu.limit : (up < -glu.limit ? -glu.limit : up);
  const float decay = __expf(-g * fmaf(glu.cubic * g, g, glu.slope));
  return (u + glu.shift) * __fdividef(g, 1 + decay);
}

KILN_INLINE float apply_epilogue(const Product& p, float sum) {
  return view::Epilogue::run(sum, p.epilogue_numbers, [](int) { return 0.F; });
}

}  // namespace kiln::gpu
