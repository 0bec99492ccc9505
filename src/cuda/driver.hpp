#pragma once

#include <cuda.h>

#include <filesystem>
#include <string_view>

#include "cuda/names.hpp"
#include "kiln/error.hpp"
#include "platform/library.hpp"

namespace kiln::cuda {

/// The driver's library, loaded and initialised. Each call throws an Error that names the call and the result.
class Driver {
  platform::Library library_;

 public:
  template <class Signature>
  class Call;

  template <class... Parameters>
  class Call<CUresult(Parameters...)> {
   public:
    Call(const Driver& driver, const char* symbol)
        : driver_(driver), symbol_(symbol), function_(driver.library_.function<CUresult(Parameters...)>(symbol)) {}

    /// False if this driver is too old to have the call.
    explicit operator bool() const { return function_ != nullptr; }

    CUresult unchecked(Parameters... arguments) const noexcept {
      return function_ != nullptr ? function_(arguments...) : CUDA_ERROR_NOT_SUPPORTED;
    }
    void operator()(Parameters... arguments) const {
      if (const CUresult result = unchecked(arguments...); result != CUDA_SUCCESS) driver_.fail(result, symbol_);
    }

   private:
    const Driver& driver_;
    const char* symbol_;
    CUresult (*function_)(Parameters...);
  };

  /// Throws no_driver or no_device.
  explicit Driver(const std::filesystem::path& file = driver_file);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  /// 1000 * major + 10 * minor of the newest CUDA that it runs.
  [[nodiscard]] int version() const { return version_; }

  [[noreturn]] void fail(CUresult result, std::string_view action, ErrorCode code = ErrorCode::driver_failed) const;

// cuda.h maps plain names to the newest symbols, which old drivers lack. The symbol is looked up as spelled here.
#define KILN_CALL(name, symbol) \
  const Call<decltype(symbol)> name { *this, #symbol }  // NOLINT(bugprone-macro-parentheses)
  KILN_CALL(device_count, cuDeviceGetCount);
  KILN_CALL(device_get, cuDeviceGet);
  KILN_CALL(device_name, cuDeviceGetName);
  KILN_CALL(device_attribute, cuDeviceGetAttribute);
  KILN_CALL(device_pci_bus_id, cuDeviceGetPCIBusId);

  KILN_CALL(primary_context_retain, cuDevicePrimaryCtxRetain);
  KILN_CALL(primary_context_release, cuDevicePrimaryCtxRelease_v2);
  KILN_CALL(primary_context_state, cuDevicePrimaryCtxGetState);
  KILN_CALL(context_current, cuCtxGetCurrent);
  KILN_CALL(context_device, cuCtxGetDevice);
  KILN_CALL(context_id, cuCtxGetId);
  KILN_CALL(context_push, cuCtxPushCurrent_v2);
  KILN_CALL(context_pop, cuCtxPopCurrent_v2);
  KILN_CALL(context_synchronize, cuCtxSynchronize);
  KILN_CALL(can_access_peer, cuDeviceCanAccessPeer);
  KILN_CALL(enable_peer_access, cuCtxEnablePeerAccess);
  KILN_CALL(context_affinity, cuCtxGetExecAffinity);

  // Green contexts came with CUDA 12.4, and older headers do not declare these.
  const Call<CUresult(CUstream, void**)> stream_green_context{*this, "cuStreamGetGreenCtx"};
  const Call<CUresult(void*, void*, int)> green_context_resource{*this, "cuGreenCtxGetDevResource"};

  KILN_CALL(mem_alloc, cuMemAlloc_v2);
  KILN_CALL(mem_free, cuMemFree_v2);
  KILN_CALL(mem_alloc_host, cuMemHostAlloc);
  KILN_CALL(mem_free_host, cuMemFreeHost);
  KILN_CALL(mem_info, cuMemGetInfo_v2);
  KILN_CALL(pointer_attribute, cuPointerGetAttribute);
  KILN_CALL(pointer_attributes, cuPointerGetAttributes);
  KILN_CALL(copy_to_device, cuMemcpyHtoD_v2);
  KILN_CALL(copy_to_host, cuMemcpyDtoH_v2);
  KILN_CALL(copy_to_device_async, cuMemcpyHtoDAsync_v2);
  KILN_CALL(copy_to_host_async, cuMemcpyDtoHAsync_v2);
  KILN_CALL(copy_on_device_async, cuMemcpyDtoDAsync_v2);
  KILN_CALL(copy_between_gpus_async, cuMemcpyPeerAsync);
  KILN_CALL(memset8, cuMemsetD8_v2);
  KILN_CALL(memset8_async, cuMemsetD8Async);

  KILN_CALL(stream_create, cuStreamCreate);
  KILN_CALL(stream_destroy, cuStreamDestroy_v2);
  KILN_CALL(stream_synchronize, cuStreamSynchronize);
  KILN_CALL(stream_wait_event, cuStreamWaitEvent);
  KILN_CALL(stream_begin_capture, cuStreamBeginCapture_v2);
  KILN_CALL(stream_end_capture, cuStreamEndCapture);
  KILN_CALL(stream_is_capturing, cuStreamIsCapturing);
  KILN_CALL(exchange_capture_mode, cuThreadExchangeStreamCaptureMode);

  KILN_CALL(event_create, cuEventCreate);
  KILN_CALL(event_destroy, cuEventDestroy_v2);
  KILN_CALL(event_record, cuEventRecord);
  KILN_CALL(event_synchronize, cuEventSynchronize);
  KILN_CALL(event_elapsed_ms, cuEventElapsedTime);

  KILN_CALL(graph_instantiate, cuGraphInstantiateWithFlags);
  KILN_CALL(graph_launch, cuGraphLaunch);
  KILN_CALL(graph_destroy, cuGraphDestroy);
  KILN_CALL(graph_exec_destroy, cuGraphExecDestroy);

  KILN_CALL(module_load, cuModuleLoadData);
  KILN_CALL(module_unload, cuModuleUnload);
  KILN_CALL(module_function, cuModuleGetFunction);
  KILN_CALL(module_global, cuModuleGetGlobal_v2);
  KILN_CALL(function_attribute, cuFuncGetAttribute);
  KILN_CALL(function_set_attribute, cuFuncSetAttribute);
  KILN_CALL(occupancy, cuOccupancyMaxActiveBlocksPerMultiprocessor);
  KILN_CALL(launch, cuLaunchKernel);
  KILN_CALL(launch_cooperative, cuLaunchCooperativeKernel);
  KILN_CALL(launch_with_attributes, cuLaunchKernelEx);

 private:
  KILN_CALL(init_, cuInit);
  KILN_CALL(driver_version_, cuDriverGetVersion);
  KILN_CALL(error_name_, cuGetErrorName);
  KILN_CALL(error_text_, cuGetErrorString);
#undef KILN_CALL

  int version_ = 0;
};

inline CUdeviceptr address(const void* device_pointer) { return reinterpret_cast<CUdeviceptr>(device_pointer); }

}  // namespace kiln::cuda
