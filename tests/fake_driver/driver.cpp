// A libcuda.so.1 that runs nothing, but enforces the real one's rules for contexts, code, shared memory and capture.
// Built with FAKE_VERSION 11040, it has only the symbols of driver 470.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>

#include "fake_driver/image.hpp"
#include "fake_driver/machine.hpp"

struct CUctx_st {
  int device = 0;
  unsigned long long id = 0;  ///< 0 once it is destroyed
  int references = 0;
};

struct CUfunc_st {
  CUmod_st* module;
  int static_bytes;
  int most_dynamic_bytes;
  int carveout = -1;
};

struct CUmod_st {
  kiln::fake::Image image;
  unsigned long long context;  ///< 0 once it is unloaded
  std::deque<CUfunc_st> functions{};
};

namespace {

constexpr std::align_val_t alignment{256};

struct Allocation {
  std::size_t bytes;
  int device;
  unsigned long long id, context;
};

struct State {
  kiln::fake::Machine machine{.version = FAKE_VERSION};
  std::mutex mutex{};
  std::map<int, CUctx_st> primaries{};
  CUctx_st created{};  ///< one address for all, as an allocator may have it
  unsigned long long last_id = 0;
  std::deque<CUmod_st> modules{};
  std::map<CUdeviceptr, Allocation> allocations{};
};

State& state() {
  static auto* const instance = new State;  // it must answer after exit handlers too
  return *instance;
}
kiln::fake::Machine& machine() { return state().machine; }

struct Thread {
  CUcontext contexts[8];
  int depth;
  CUstreamCaptureMode capture_mode;
};
thread_local Thread thread;

CUcontext current() { return thread.depth > 0 ? thread.contexts[thread.depth - 1] : nullptr; }
kiln::fake::Gpu& current_gpu() { return machine().gpus.at(current()->device); }

template <class Body>
CUresult call(const Body& body) {
  const std::scoped_lock lock(state().mutex);
  if (machine().shut_down) return CUDA_ERROR_DEINITIALIZED;
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return CUDA_SUCCESS;
  } else {
    return body();
  }
}

template <class Body>
CUresult call_in_context(const Body& body) {
  const CUresult result =
      call([] { return current() != nullptr && current()->id != 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; });
  return result == CUDA_SUCCESS ? call(body) : result;
}

void end_context(CUctx_st& context) {
  std::erase_if(state().allocations, [&](const auto& entry) {
    const Allocation& allocation = entry.second;
    if (allocation.context == context.id) machine().gpus.at(allocation.device).memory += allocation.bytes;
    return allocation.context == context.id;
  });
  context.id = 0;
}

bool breaks_capture() {
  const bool breaks = machine().capturing && thread.capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  machine().capture_broken |= breaks;
  return breaks;
}

CUresult launch(CUfunction function, unsigned blocks, unsigned threads, unsigned shared_bytes, bool pdl,
                std::array<unsigned, 3> cluster, bool cooperative = false) {
  return call_in_context([&] {
    const CUmod_st& module = *function->module;
    if (module.context != current()->id) return CUDA_ERROR_INVALID_HANDLE;
    if (threads == 0 || threads > 1024 || static_cast<int>(shared_bytes) > function->most_dynamic_bytes)
      return CUDA_ERROR_INVALID_VALUE;
    if (cooperative && static_cast<int>(blocks) > 32 * current_gpu().multiprocessors)
      return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
    if (machine().launch_result != CUDA_SUCCESS) return machine().launch_result;
    machine().launches.push_back({current()->device, current(), module.image.target, module.image.compiler,
                                  shared_bytes, function->carveout, pdl, cluster[0], blocks, cooperative, cluster,
                                  function->module});
    return CUDA_SUCCESS;
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

kiln::fake::Machine* fake_machine() { return &machine(); }

CUresult cuInit(unsigned /*flags*/) {
  std::atexit([] { machine().shut_down = true; });
  return machine().gpus.empty() ? CUDA_ERROR_NO_DEVICE : machine().init_result;
}

CUresult cuDriverGetVersion(int* version) {
  return call([&] { *version = machine().version; });
}

CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAME(result) \
  case result:       \
    *name = #result; \
    return CUDA_SUCCESS
  switch (error) {
    NAME(CUDA_ERROR_INVALID_VALUE);
    NAME(CUDA_ERROR_OUT_OF_MEMORY);
    NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
    NAME(CUDA_ERROR_NO_BINARY_FOR_GPU);
    NAME(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDeviceGetCount(int* count) {
  return call([&] { *count = static_cast<int>(machine().gpus.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  return call([&] { *device = index; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return call([&] { std::snprintf(name, length, "%s", machine().gpus.at(device).name.c_str()); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  return call([&] {
    const kiln::fake::Gpu& gpu = machine().gpus.at(device);
    const std::map<CUdevice_attribute, int> values{
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu.capability / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu.capability % 10},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu.smpbo_kib << 10},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu.multiprocessors},
        {CU_DEVICE_ATTRIBUTE_INTEGRATED, gpu.integrated ? 1 : 0},
    };
    if (!values.contains(which)) return CUDA_ERROR_INVALID_VALUE;
    *value = values.at(which);
    return CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call([&] {
    *context = &state().primaries[device];
    if (++(*context)->references == 1) ++machine().primary_contexts;
    if ((*context)->id == 0) **context = {device, ++state().last_id, (*context)->references};
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return call([&] {
    if (--state().primaries.at(device).references > 0) return;
    end_context(state().primaries.at(device));
    --machine().primary_contexts;
  });
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return call([&] { end_context(state().primaries.at(device)); });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* /*flags*/, int* active) {
  return call([&] { *active = state().primaries[device].id != 0 ? 1 : 0; });
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned /*flags*/, CUdevice device) {
  return call([&] {
    state().created = {device, ++state().last_id};
    *context = thread.contexts[thread.depth++] = &state().created;
  });
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  return call([&] {
    end_context(*context);
    if (current() == context) --thread.depth;
  });
}

CUresult cuDeviceCanAccessPeer(int* reaches, CUdevice device, CUdevice peer) {
  return call([&] { *reaches = machine().has_peer_access && device != peer ? 1 : 0; });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned /*flags*/) {
  return call_in_context(
      [&] { return peer->device != current()->device && peer->id != 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE; });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return call([&] { *context = current(); });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call_in_context([&] { *device = current()->device; });
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  return call([&] { thread.contexts[thread.depth++] = context; });
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  return call_in_context([&] { *context = thread.contexts[--thread.depth]; });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call([&] { std::swap(*mode, thread.capture_mode); });
}

CUresult cuMemAlloc_v2(CUdeviceptr* pointer, std::size_t bytes) {
  return call_in_context([&] {
    if (breaks_capture()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (bytes > current_gpu().memory) return CUDA_ERROR_OUT_OF_MEMORY;
    current_gpu().memory -= bytes;
    // The lowest free address, so that those of a context that has ended come back.
    constexpr CUdeviceptr spacing = CUdeviceptr{1} << 36;
    for (*pointer = spacing; state().allocations.contains(*pointer);) *pointer += spacing;
    if (machine().has_memory) *pointer = reinterpret_cast<CUdeviceptr>(operator new(bytes, alignment));
    state().allocations[*pointer] = {bytes, current()->device, ++state().last_id, current()->id};
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  return call_in_context([&] {
    if (breaks_capture()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    current_gpu().memory += state().allocations.at(pointer).bytes;
    state().allocations.erase(pointer);
    if (machine().has_memory) operator delete(reinterpret_cast<void*>(pointer), alignment);
    return CUDA_SUCCESS;
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute which, CUdeviceptr pointer) {
  return call([&] {
    const auto found = state().allocations.find(pointer);
    if (which != CU_POINTER_ATTRIBUTE_BUFFER_ID || found == state().allocations.end()) return CUDA_ERROR_INVALID_VALUE;
    *static_cast<unsigned long long*>(value) = found->second.id;
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* bytes) {
  return call_in_context([&] {
    const kiln::fake::Image image(bytes);
    if (const CUresult result = image.load_on(current_gpu().capability, machine().version); result != CUDA_SUCCESS)
      return result;
    *module = &state().modules.emplace_back(CUmod_st{image, current()->id});
    ++machine().modules;
    ++machine().loads;
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return call_in_context([&] {
    if (module->context != current()->id) std::abort();  // the real one would use freed memory
    module->context = 0;
    --machine().modules;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return call_in_context([&] {
    const auto found = module->image.static_shared_bytes.find(name);
    if (found == module->image.static_shared_bytes.end()) return CUDA_ERROR_NOT_FOUND;
    *function = &module->functions.emplace_back(CUfunc_st{module, found->second, (48 << 10) - found->second});
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr* address, std::size_t* bytes, CUmodule module, const char* name) {
  return call_in_context([&] {
    const auto found = module->image.variable_bytes.find(name);
    if (found == module->image.variable_bytes.end()) return CUDA_ERROR_NOT_FOUND;
    *address = reinterpret_cast<CUdeviceptr>(&found->second);  // one for each variable of each load
    *bytes = found->second;
    return CUDA_SUCCESS;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction function) {
  return call_in_context([&] {
    *value = function->static_bytes;
    return which == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  return call_in_context([&] {
    if (which == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
      function->carveout = value;
    } else if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
               function->static_bytes + value <= current_gpu().smpbo_kib << 10) {
      function->most_dynamic_bytes = value;
    } else {
      return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned x,
                        unsigned y, unsigned z, unsigned shared_bytes, CUstream, void**, void**) {
  return launch(function, blocks_x * blocks_y * blocks_z, x * y * z, shared_bytes, false, {1, 1, 1});
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                                   unsigned x, unsigned y, unsigned z, unsigned shared_bytes, CUstream, void**) {
  return launch(function, blocks_x * blocks_y * blocks_z, x * y * z, shared_bytes, false, {1, 1, 1}, true);
}

#if FAKE_VERSION >= 12000
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return call([&] { return (*id = context->id) != 0 ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED; });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void**, void**) {
  bool pdl = false, cooperative = false;
  std::array<unsigned, 3> cluster{1, 1, 1};
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    const CUlaunchAttribute& attribute = config->attrs[i];
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      cluster = {attribute.value.clusterDim.x, attribute.value.clusterDim.y, attribute.value.clusterDim.z};
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) cooperative = attribute.value.cooperative != 0;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      pdl = attribute.value.programmaticStreamSerializationAllowed != 0;
  }
  return launch(function, config->gridDimX * config->gridDimY * config->gridDimZ,
                config->blockDimX * config->blockDimY * config->blockDimZ, config->sharedMemBytes, pdl, cluster,
                cooperative);
}
#endif

}  // extern "C"
#pragma GCC visibility pop
