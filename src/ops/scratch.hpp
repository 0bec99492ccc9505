#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "jit/engine.hpp"
#include "ops/scratch_pool.hpp"

namespace kiln::ops {

/// Device memory in which the kernels of one operation pass data. No other operation uses it until those kernels have
/// ended, so hold the Scratch from before the first launch until after the last. A context must be current.
class Scratch {
 public:
  static constexpr std::size_t flag_count = ScratchSet::flag_count;
  static constexpr std::size_t mailbox_bytes = 18 << 20, usual_bytes = 66 << 20, usual_weights_room = 32 << 20;

  Scratch(jit::Engine& engine, Stream stream);
  /// For a dry run: it has no memory, and makes addresses up.
  explicit Scratch(jit::Engine& engine) : engine_(engine) {}
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// Aligned to 256, with any contents. Each call gives the same memory unless it asks for more than before.
  [[nodiscard]] std::byte* bytes(std::size_t count);

  /// The same, in a second place.
  [[nodiscard]] std::byte* weights_room(std::size_t count);

  /// Takes what usual operations need, so that they allocate nothing.
  void reserve();

  /// Words that are zero between operations. A kernel that sets one resets it.
  [[nodiscard]] std::uint32_t* flags() const;

  /// Memory that has all bits set between operations.
  [[nodiscard]] void* mailboxes();

  [[nodiscard]] std::span<std::byte> blas_workspace();

 private:
  jit::Engine& engine_;
  Stream stream_ = nullptr;
  ScratchPool::Lease lease_{};
  std::unique_lock<std::mutex> lock_;
};

/// Lays several arrays out in one buffer.
class ScratchLayout {
 public:
  /// The offset of a new array.
  std::size_t add(std::size_t bytes) {
    const std::size_t offset = bytes_;
    bytes_ += (bytes + 255) / 256 * 256;
    return offset;
  }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  std::size_t bytes_ = 0;
};

}  // namespace kiln::ops
