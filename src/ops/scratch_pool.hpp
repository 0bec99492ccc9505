// Which stream gets which scratch memory.
//
// The driver does not say when a stream is destroyed, and a destroyed one cannot be asked whether its work is done. So
// memory can pass from stream to stream only behind an event, and an event after each operation keeps kernels from
// overlapping. Hence two kinds of set: a few that streams share, with events, and those that a stream keeps.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "jit/engine.hpp"

namespace kiln::ops {

/// Returns when the memory is filled. It may be called during a capture.
[[nodiscard]] cuda::Memory filled_memory(const cuda::GpuPtr& gpu, std::size_t bytes, unsigned char value);

/// The memory behind a Scratch. None of it moves, so a captured graph stays valid.
struct ScratchSet {
  static constexpr std::size_t flag_count = 16384;

  explicit ScratchSet(const cuda::GpuPtr& gpu);
  ~ScratchSet();

  std::mutex mutex;
  const cuda::Memory flags;
  cuda::Event last_use;                      ///< while the set is shared
  std::vector<cuda::Memory> buffers, rooms;  ///< each larger than the one before
  cuda::Memory mailboxes;
  cuda::Memory blas_workspace;
};

/// The sets of one GPU. Safe across threads. Each call is about the context that kiln would work in now.
class ScratchPool {
 public:
  static constexpr std::size_t most_shared_sets = 4;
  static constexpr std::size_t most_kept_sets = 8;  ///< but a stream that is captured always keeps one
  static constexpr int uses_to_keep = 256;          ///< in a row, by one stream

  struct Lease {
    std::shared_ptr<ScratchSet> set;
    bool is_shared;
  };

  explicit ScratchPool(jit::Engine& engine) : engine_(engine) {}

  [[nodiscard]] Lease lease(Stream stream);

  /// The stream keeps a set from now on. Its owner calls release() in the end.
  void keep(Stream stream);

  /// Frees the set of a stream that is idle, and whose captured graphs will not run again.
  void release(Stream stream);

  /// Waits for the context, then frees the sets that no graph was captured with.
  void release_uncaptured();

 private:
  /// CU_STREAM_PER_THREAD is another stream on each thread.
  using User = std::pair<Stream, std::thread::id>;
  struct Entry {
    std::shared_ptr<ScratchSet> set;
    User user;
    int uses = 0;
    bool captured = false;
  };
  struct Sets {
    std::vector<Entry> kept;
    std::vector<Entry> shared;  ///< the one that changed hands longest ago is first
  };

  static User user_of(Stream stream);
  Sets& current_sets();
  Entry& keep(Sets& sets, const User& user);
  Entry& share(Sets& sets, const User& user);

  jit::Engine& engine_;
  std::mutex mutex_;
  std::map<cuda::ContextId, Sets> contexts_;
};

}  // namespace kiln::ops
