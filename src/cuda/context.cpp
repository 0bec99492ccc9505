#include "cuda/context.hpp"

namespace kiln::cuda {

unsigned long long Allocation::id_at(const Driver& driver, CUdeviceptr address) noexcept {
  unsigned long long id = 0;
  return driver.pointer_attribute.unchecked(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address) == CUDA_SUCCESS ? id : 0;
}

Gpu::Gpu(std::shared_ptr<const Driver> driver, int index) : driver_(std::move(driver)) {
  driver_->device_get(&device_, index);
}

Gpu::~Gpu() {
  for (const auto& [context, marker] : markers_) {
    const RelaxedCapture relaxed(*driver_);
    if (!marker.exists(*driver_) || driver_->context_push.unchecked(context) != CUDA_SUCCESS) continue;
    driver_->mem_free.unchecked(marker.address());
    CUcontext popped = nullptr;
    driver_->context_pop.unchecked(&popped);
  }
  if (primary_.load() != nullptr) driver_->primary_context_release.unchecked(device_);
}

int Gpu::attribute(CUdevice_attribute which) const {
  int value = 0;
  driver_->device_attribute(&value, which, device_);
  return value;
}

int Gpu::capability() const {
  return 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

CUcontext Gpu::primary() const {
  CUcontext context = primary_.load(std::memory_order_acquire);
  if (context != nullptr) return context;
  const std::scoped_lock lock(mutex_);
  context = primary_.load();
  if (context == nullptr) {
    driver_->primary_context_retain(&context, device_);
    primary_.store(context, std::memory_order_release);
  }
  return context;
}

// Whether a reset has left kiln's reference standing cannot be told, so the one taken here is never given back.
bool Gpu::restart_primary() const noexcept {
  unsigned flags = 0;
  int active = 0;
  CUcontext context = nullptr;
  if (driver_->primary_context_state.unchecked(device_, &flags, &active) != CUDA_SUCCESS) return false;
  return active != 0 || driver_->primary_context_retain.unchecked(&context, device_) == CUDA_SUCCESS;
}

CUresult Gpu::identify(CUcontext context, ContextId& id) const noexcept {
  if (driver_->context_id) return driver_->context_id.unchecked(context, &id);
  const std::scoped_lock lock(mutex_);
  Allocation& marker = markers_[context];
  if (!marker.exists(*driver_)) {
    const RelaxedCapture relaxed(*driver_);
    CUdeviceptr address = 0;
    if (const CUresult result = driver_->mem_alloc.unchecked(&address, 1); result != CUDA_SUCCESS) return result;
    marker = Allocation(*driver_, address);
  }
  id = marker.id();
  return CUDA_SUCCESS;
}

ContextScope::ContextScope(const Gpu& gpu) : driver_(gpu.driver()) {
  driver_.context_current(&context_);
  CUdevice device = 0;
  const bool of_this_gpu =
      gpu.is_primary(context_) ||
      (context_ != nullptr && driver_.context_device.unchecked(&device) == CUDA_SUCCESS && device == gpu.device());
  if (!of_this_gpu) {
    context_ = gpu.primary();
    driver_.context_push(context_);
    pushed_ = true;
  }
  CUresult result = gpu.identify(context_, id_);
  if (result != CUDA_SUCCESS && gpu.is_primary(context_) && gpu.restart_primary()) result = gpu.identify(context_, id_);
  if (result == CUDA_SUCCESS) return;
  if (pushed_) driver_.context_pop.unchecked(&context_);
  driver_.fail(result, "entering the GPU's context");
}

ContextScope::~ContextScope() {
  if (pushed_) driver_.context_pop.unchecked(&context_);
}

bool is_capturing(const Driver& driver, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver.stream_is_capturing(stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool has_shut_down(const Driver& driver) {
  CUcontext context = nullptr;
  return driver.context_current.unchecked(&context) == CUDA_ERROR_DEINITIALIZED;
}

}  // namespace kiln::cuda
