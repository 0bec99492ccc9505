#include "cuda/context.hpp"

namespace kiln::cuda {

Gpu::Gpu(std::shared_ptr<const Driver> driver, int index) : driver_(std::move(driver)) {
  driver_->device_get(&device_, index);
}

Gpu::~Gpu() {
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

ContextScope::ContextScope(const Gpu& gpu) : driver_(gpu.driver()) {
  driver_.context_current(&context_);
  if (gpu.is_primary(context_)) return;
  CUdevice device = 0;
  if (context_ != nullptr && driver_.context_device.unchecked(&device) == CUDA_SUCCESS && device == gpu.device())
    return;
  context_ = gpu.primary();
  driver_.context_push(context_);
  pushed_ = true;
}

ContextScope::~ContextScope() {
  if (pushed_) driver_.context_pop.unchecked(&context_);
}

bool is_capturing(const Driver& driver, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver.stream_is_capturing(stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace kiln::cuda
