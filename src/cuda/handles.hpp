// Owners of the driver's objects. Each keeps its GPU alive, enters a context by itself, and may die after the driver.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <type_traits>

#include "cuda/context.hpp"

namespace kiln::cuda {

using GpuPtr = std::shared_ptr<const Gpu>;

struct Release {
  GpuPtr gpu;
  void operator()(CUstream stream) const noexcept;
  void operator()(CUevent event) const noexcept;
  void operator()(CUgraphExec graph) const noexcept;
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// Device memory. It may be allocated and freed during a capture. If its context ends first, nothing is freed.
class Memory {
 public:
  Memory() : memory_(nullptr, Free{}) {}
  Memory(const GpuPtr& gpu, std::size_t bytes);

  template <class T = std::byte>
  [[nodiscard]] T* data() const {
    return reinterpret_cast<T*>(memory_.get());
  }
  [[nodiscard]] CUdeviceptr address() const { return cuda::address(memory_.get()); }
  [[nodiscard]] std::size_t size() const { return memory_ ? size_ : 0; }

  /// False if it is empty, or has ended with its context.
  [[nodiscard]] bool exists() const;

  /// These use the default stream, and return when the device is done.
  void upload(std::span<const std::byte> bytes, std::size_t offset = 0) const;
  void download(std::span<std::byte> bytes, std::size_t offset = 0) const;
  void fill(unsigned char value) const;

 private:
  struct Free {
    GpuPtr gpu;
    Allocation allocation;
    void operator()(std::byte* memory) const noexcept;
  };

  std::unique_ptr<std::byte, Free> memory_;
  std::size_t size_ = 0;
};

/// A stream that does not wait for the default one.
class OwnedStream {
 public:
  explicit OwnedStream(const GpuPtr& gpu);
  [[nodiscard]] CUstream get() const { return stream_.get(); }
  void synchronize() const;

 private:
  Owned<CUstream> stream_;
};

class Event {
 public:
  explicit Event(const GpuPtr& gpu, unsigned flags = CU_EVENT_DEFAULT);
  [[nodiscard]] CUevent get() const { return event_.get(); }
  void record(CUstream stream) const;

  /// For an event that has ended with its context: it will not be destroyed again.
  void abandon() { [[maybe_unused]] CUevent ended = event_.release(); }

  /// Waits for this event first.
  [[nodiscard]] double seconds_since(const Event& start) const;

 private:
  Owned<CUevent> event_;
};

/// What `work` puts on the stream, captured and ready to launch.
class Graph {
 public:
  Graph(const GpuPtr& gpu, CUstream stream, const std::function<void()>& work);
  void launch(CUstream stream) const;

 private:
  Owned<CUgraphExec> graph_;
};

}  // namespace kiln::cuda
