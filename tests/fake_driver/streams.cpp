// The fake driver's streams, events, copies and graphs. Everything is done by the time that its call returns.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdlib>
#include <cstring>
#include <mutex>

#include "fake_driver/machine.hpp"

extern "C" kiln::fake::Machine* fake_machine();

namespace {

constexpr std::align_val_t page{4096};

template <class Handle>
CUresult create(Handle* handle) {
  *handle = static_cast<Handle>(std::calloc(1, sizeof(double)));
  return CUDA_SUCCESS;
}

CUresult destroy(void* handle) {
  std::free(handle);
  return CUDA_SUCCESS;
}

double& time_of(CUevent event) { return *reinterpret_cast<double*>(event); }

void* on_host(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

CUresult copy(CUdeviceptr to, const void* from, std::size_t bytes) {
  if (fake_machine()->has_memory) std::memmove(on_host(to), from, bytes);
  return CUDA_SUCCESS;
}

CUresult read(void* to, CUdeviceptr from, std::size_t bytes) {
  fake_machine()->has_memory ? std::memcpy(to, on_host(from), bytes) : std::memset(to, 0, bytes);
  return CUDA_SUCCESS;
}

CUresult wait() {
  const kiln::fake::Machine& machine = *fake_machine();
  if (machine.shut_down) return CUDA_ERROR_DEINITIALIZED;
  return machine.launches.size() >= machine.launches_until_fault ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

CUresult order(const char* how) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  fake_machine()->orderings.emplace_back(how);
  return CUDA_SUCCESS;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

CUresult cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  *free = *total = fake_machine()->gpus.front().memory;
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** pointer, std::size_t bytes, unsigned) {
  *pointer = operator new(bytes, page, std::nothrow);
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int, std::size_t) {
  *blocks = 1;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* pointer) {
  operator delete(pointer, page);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, std::size_t bytes) { return read(to, from, bytes); }
CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, std::size_t bytes, CUstream) { return read(to, from, bytes); }
CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, std::size_t bytes) { return copy(to, from, bytes); }
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, std::size_t bytes, CUstream) {
  return copy(to, from, bytes);
}
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream) {
  return copy(to, on_host(from), bytes);
}
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, std::size_t bytes, CUstream) {
  return copy(to, on_host(from), bytes);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t bytes, CUstream) {
  if (fake_machine()->has_memory) std::memset(on_host(to), value, bytes);
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() { return wait(); }
CUresult cuStreamCreate(CUstream* stream, unsigned) { return create(stream); }
CUresult cuStreamDestroy_v2(CUstream stream) { return destroy(stream); }
CUresult cuStreamSynchronize(CUstream) { return wait(); }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return order("wait"); }
CUresult cuEventCreate(CUevent* event, unsigned) { return create(event); }
CUresult cuEventDestroy_v2(CUevent event) { return destroy(event); }
CUresult cuEventRecord(CUevent event, CUstream) {
  if (fake_machine()->times_blocks) {
    time_of(event) = 0;
    for (const kiln::fake::Launched& launch : fake_machine()->launches) time_of(event) += launch.blocks * 1e-3;
  }
  return order("record");
}
CUresult cuEventSynchronize(CUevent) { return wait(); }
#undef cuEventElapsedTime  // newer headers rename it
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  *milliseconds = fake_machine()->times_blocks ? static_cast<float>(time_of(end) - time_of(start)) : 1;
  return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 12040 && FAKE_VERSION >= 12040
CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx* green) {
  *green = stream == fake_machine()->green_stream ? reinterpret_cast<CUgreenCtx>(stream) : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxGetDevResource(CUgreenCtx, CUdevResource* resource, CUdevResourceType type) {
  resource->sm.smCount = fake_machine()->green_multiprocessors;
  return type == CU_DEV_RESOURCE_TYPE_SM ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
#endif

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const bool active = stream != nullptr && stream == fake_machine()->captured_stream;
  *status = active ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream, CUstreamCaptureMode) { return CUDA_SUCCESS; }
CUresult cuStreamEndCapture(CUstream, CUgraph* graph) { return create(graph); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph, unsigned long long) { return create(ready); }
CUresult cuGraphLaunch(CUgraphExec, CUstream) { return CUDA_SUCCESS; }
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return destroy(graph); }

}  // extern "C"
#pragma GCC visibility pop
