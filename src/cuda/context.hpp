#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "cuda/driver.hpp"

namespace kiln::cuda {

/// One GPU of the driver. Its primary context is retained when first needed.
class Gpu {
 public:
  Gpu(std::shared_ptr<const Driver> driver, int index);
  ~Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  [[nodiscard]] const Driver& driver() const { return *driver_; }
  [[nodiscard]] CUdevice device() const { return device_; }
  [[nodiscard]] int attribute(CUdevice_attribute which) const;
  [[nodiscard]] int capability() const;

  [[nodiscard]] bool is_primary(CUcontext context) const {
    return context != nullptr && context == primary_.load(std::memory_order_acquire);
  }

 private:
  friend class ContextScope;
  CUcontext primary() const;

  std::shared_ptr<const Driver> driver_;
  CUdevice device_ = 0;
  mutable std::mutex mutex_;
  mutable std::atomic<CUcontext> primary_ = nullptr;
};

/// Keeps a context of the GPU current: the caller's if it is of this GPU, else the primary one.
class [[nodiscard]] ContextScope {
 public:
  explicit ContextScope(const Gpu& gpu);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  [[nodiscard]] CUcontext context() const { return context_; }

 private:
  const Driver& driver_;
  CUcontext context_ = nullptr;
  bool pushed_ = false;
};

/// Lets this thread allocate, free and load while some stream is being captured.
class [[nodiscard]] RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& driver) : driver_(driver) { driver_.exchange_capture_mode.unchecked(&mode_); }
  ~RelaxedCapture() { driver_.exchange_capture_mode.unchecked(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Runs a destructor's driver calls in a context of the GPU. If there is none to be had, the driver has shut down and
/// has freed everything itself.
template <class Action>
void clean_up(const Gpu& gpu, const Action& action) noexcept {
  try {
    const ContextScope scope(gpu);
    const RelaxedCapture relaxed(gpu.driver());
    action(gpu.driver());
  } catch (const std::exception&) {
    // Ignored: the driver may be gone, and a destructor has nobody to tell.
  }
}

[[nodiscard]] bool is_capturing(const Driver& driver, CUstream stream);

}  // namespace kiln::cuda
