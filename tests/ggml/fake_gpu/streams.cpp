// What the backend needs of a driver beyond tests/fake_driver: streams, events, copies and graphs. Nothing is copied,
// and the GPU's memory reads as zeros.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdlib>
#include <cstring>

#include "fake_driver/machine.hpp"

extern "C" kiln::fake::Machine* fake_machine();

namespace {

constexpr std::size_t memory_bytes = std::size_t{16} << 30;

[[gnu::constructor]] void install_memory() { fake_machine()->gpus.front().memory = memory_bytes; }

template <class Handle>
CUresult create(Handle* handle) {
  *handle = static_cast<Handle>(std::malloc(1));
  return CUDA_SUCCESS;
}

CUresult destroy(void* handle) {
  std::free(handle);
  return CUDA_SUCCESS;
}

CUresult read_zeros(void* to, std::size_t bytes) {
  std::memset(to, 0, bytes);
  return CUDA_SUCCESS;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

CUresult cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  *free = fake_machine()->gpus.front().memory;
  *total = memory_bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** pointer, std::size_t bytes, unsigned) {
  constexpr std::size_t page = 4096;
  *pointer = std::aligned_alloc(page, (bytes / page + 1) * page);
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int, std::size_t) {
  *blocks = 1;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* pointer) { return destroy(pointer); }
CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr, std::size_t bytes) { return read_zeros(to, bytes); }
CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr, std::size_t bytes, CUstream) { return read_zeros(to, bytes); }
CUresult cuMemcpyHtoD_v2(CUdeviceptr, const void*, std::size_t) { return CUDA_SUCCESS; }
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr, const void*, std::size_t, CUstream) { return CUDA_SUCCESS; }
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr, CUdeviceptr, std::size_t, CUstream) { return CUDA_SUCCESS; }
CUresult cuMemcpyPeerAsync(CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, std::size_t, CUstream) {
  return CUDA_SUCCESS;
}
CUresult cuMemsetD8Async(CUdeviceptr, unsigned char, std::size_t, CUstream) { return CUDA_SUCCESS; }

CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }
CUresult cuStreamCreate(CUstream* stream, unsigned) { return create(stream); }
CUresult cuStreamDestroy_v2(CUstream stream) { return destroy(stream); }
CUresult cuStreamSynchronize(CUstream) { return CUDA_SUCCESS; }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent* event, unsigned) { return create(event); }
CUresult cuEventDestroy_v2(CUevent event) { return destroy(event); }
CUresult cuEventRecord(CUevent, CUstream) { return CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent) { return CUDA_SUCCESS; }

CUresult cuStreamBeginCapture_v2(CUstream, CUstreamCaptureMode) { return CUDA_SUCCESS; }
CUresult cuStreamEndCapture(CUstream, CUgraph* graph) { return create(graph); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph, unsigned long long) { return create(ready); }
CUresult cuGraphLaunch(CUgraphExec, CUstream) { return CUDA_SUCCESS; }
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return destroy(graph); }

}  // extern "C"
#pragma GCC visibility pop
