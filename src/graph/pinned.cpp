#include "graph/pinned.hpp"

namespace kiln::graph {

PinnedMemory::PinnedMemory(cuda::GpuPtr gpu, std::size_t bytes) : gpu_(std::move(gpu)) {
  const cuda::ContextScope scope(*gpu_);
  const cuda::RelaxedCapture relaxed(gpu_->driver());
  gpu_->driver().mem_alloc_host(&data_, bytes, CU_MEMHOSTALLOC_PORTABLE);
}

PinnedMemory::~PinnedMemory() {
  cuda::clean_up(*gpu_, [&](const cuda::Driver& driver) { driver.mem_free_host(data_); });
}

bool is_pinned(const cuda::Gpu& gpu, const void* memory) {
  unsigned flags = 0;
  return gpu.driver().mem_host_flags.unchecked(&flags, const_cast<void*>(memory)) == CUDA_SUCCESS;
}

}  // namespace kiln::graph
