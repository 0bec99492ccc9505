#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "cuda/driver.hpp"

namespace kiln::cuda {

/// Names a context for the life of the process. A handle does not: a new context may get that of one that has ended.
using ContextId = unsigned long long;

/// Device memory as the driver numbers it. It ends with its context, and its address may then be given to another.
class Allocation {
 public:
  Allocation() = default;
  Allocation(const Driver& driver, CUdeviceptr address) : address_(address), id_(id_at(driver, address)) {}

  [[nodiscard]] CUdeviceptr address() const { return address_; }
  [[nodiscard]] unsigned long long id() const { return id_; }
  [[nodiscard]] bool exists(const Driver& driver) const { return address_ != 0 && id_at(driver, address_) == id_; }

 private:
  static unsigned long long id_at(const Driver& driver, CUdeviceptr address) noexcept;

  CUdeviceptr address_ = 0;
  unsigned long long id_ = 0;
};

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

  /// The context must be current.
  CUresult identify(CUcontext context, ContextId& id) const noexcept;

 private:
  friend class ContextScope;
  CUcontext primary() const;
  bool restart_primary() const noexcept;

  std::shared_ptr<const Driver> driver_;
  CUdevice device_ = 0;
  mutable std::mutex mutex_;
  mutable std::atomic<CUcontext> primary_ = nullptr;
  mutable std::map<CUcontext, Allocation> markers_;  ///< one byte in each context, where the driver has no ids for them
};

/// Keeps a context of the GPU current: the caller's if it is of this GPU, else the primary one.
class [[nodiscard]] ContextScope {
 public:
  explicit ContextScope(const Gpu& gpu);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  [[nodiscard]] CUcontext context() const { return context_; }
  [[nodiscard]] ContextId id() const { return id_; }

 private:
  const Driver& driver_;
  CUcontext context_ = nullptr;
  ContextId id_ = 0;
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

/// True once the process is exiting and the driver has freed everything.
[[nodiscard]] bool has_shut_down(const Driver& driver);

}  // namespace kiln::cuda
