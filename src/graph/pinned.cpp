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

// Unlike the other ways to ask, this is no error for pageable memory, which compute-sanitizer would report.
bool is_pinned(const cuda::Gpu& gpu, const void* memory) {
  CUpointer_attribute which = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* answer = &type;
  gpu.driver().pointer_attributes.unchecked(1, &which, &answer, cuda::address(memory));
  return type == CU_MEMORYTYPE_HOST;
}

}  // namespace kiln::graph
