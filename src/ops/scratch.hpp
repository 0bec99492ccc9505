#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

#include "jit/engine.hpp"

namespace kiln::ops {

/// Device memory in which the kernels of one operation pass data, one set for each stream. It never moves and is freed
/// with the runtime, so a captured graph stays valid. Holding a Scratch keeps other threads' operations off the
/// stream's set: hold it from the first launch to the last. A context must be current.
class Scratch {
 public:
  static constexpr std::size_t flag_count = 16384;
  static constexpr std::size_t mailbox_bytes = 18 << 20;

  Scratch(jit::Engine& engine, Stream stream);

  /// Frees the set, and cuBLAS's workspace, of a stream that is idle and whose captured graphs will not run again.
  static void release(jit::Engine& engine, Stream stream);

  /// Aligned to 256, with any contents. Each call gives the same memory unless it asks for more than before.
  [[nodiscard]] std::byte* bytes(std::size_t count);

  /// Words that are zero between operations. A kernel that sets one resets it.
  [[nodiscard]] std::uint32_t* flags();

  /// Memory that has all bits set between operations.
  [[nodiscard]] void* mailboxes();

 private:
  struct Set {
    std::mutex mutex;
    std::vector<cuda::Memory> buffers;  ///< each at least twice the one before
    cuda::Memory flags;
    cuda::Memory mailboxes;
  };
  struct Sets {
    explicit Sets(jit::Engine& /*engine*/) {}
    Set& of(CUcontext context, Stream stream);

    std::mutex mutex;
    std::map<std::tuple<CUcontext, Stream, std::thread::id>, Set> all;
  };

  std::byte* filled(cuda::Memory& memory, std::size_t count, unsigned char value);

  jit::Engine& engine_;
  Set& set_;
  std::scoped_lock<std::mutex> lock_;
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
