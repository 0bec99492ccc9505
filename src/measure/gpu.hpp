#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "kiln/runtime.hpp"

namespace kiln::measure {

/// A device with a stream of its own. Copies share both. Every call here is ordered with the work on that stream.
class Gpu {
 public:
  explicit Gpu(const Device& device);

  [[nodiscard]] const Device& device() const;
  [[nodiscard]] Stream stream() const;
  void synchronize() const;

  /// Device memory that is freed with the last copy of the pointer. Most callers want an Array.
  [[nodiscard]] std::shared_ptr<void> allocate(std::size_t bytes) const;
  void upload(void* to, std::span<const std::byte> from) const;
  void download(std::span<std::byte> to, const void* from) const;
  /// Sets every bit, which makes a NaN in every floating-point type.
  void poison(void* memory, std::size_t bytes) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Values in device memory. Copies share them.
template <class T>
class Array {
 public:
  /// Starts poisoned, so that a value that is never written cannot pass for a right one.
  Array(const Gpu& gpu, std::size_t size) : gpu_(gpu), size_(size), memory_(gpu.allocate(size * sizeof(T))) {
    poison();
  }
  Array(const Gpu& gpu, const std::vector<T>& values) : Array(gpu, values.size()) { upload(values); }

  [[nodiscard]] T* data() const { return static_cast<T*>(memory_.get()); }
  [[nodiscard]] std::size_t size() const { return size_; }

  void poison() const { gpu_.poison(data(), size_ * sizeof(T)); }
  void upload(std::span<const T> values, std::size_t first = 0) const {
    if (first + values.size() > size_) throw Error(ErrorCode::invalid_argument, "the values do not fit the array");
    gpu_.upload(data() + first, std::as_bytes(values));
  }
  [[nodiscard]] std::vector<T> download() const {
    std::vector<T> values(size_);
    gpu_.download(std::as_writable_bytes(std::span(values)), data());
    return values;
  }

 private:
  Gpu gpu_;
  std::size_t size_;
  std::shared_ptr<void> memory_;
};

}  // namespace kiln::measure
