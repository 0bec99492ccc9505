// A panel on its way into shared memory, by the bulk copy engine.
#pragma once

#include "arch/bulk_copy.cuh"
#include "matmul/panel_reader.cuh"

namespace kiln::gpu {

template <class F, int Tiles>
struct PanelCopy : PanelSource<F, Tiles> {
  using PanelSource<F, Tiles>::PanelSource;

  KILN_INLINE void start(const Product& p, u32 to, Barrier full) const {
    const auto& gate = this->gate();
    const int bytes = this->bytes();
    full.arrive_and_expect(p.gated ? bytes + gate.bytes() : bytes);
    bulk_copy_streaming(to, p.weights[0] + this->offset(), bytes, full);
    if (p.gated) bulk_copy_streaming(to + kPanelBytes<F, Tiles> / 2, p.weights[1] + gate.offset(), gate.bytes(), full);
  }
};

}  // namespace kiln::gpu
