// The little of ggml's binary interface that a backend needs. Host checks the structures here against the ggml at hand,
// and layout.hpp finds where that ggml looks in the tables of calls.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

namespace kiln::ggml::abi {

struct Buffer;
struct Context;

enum class Status : int { out_of_memory = -2, failed = -1, success = 0 };
enum class Usage : int { any, weights, compute };
enum class DeviceKind : int { cpu, gpu, integrated_gpu };

/// ggml's own goes on after the name.
struct Tensor {
  static constexpr int leaf = 0;  ///< the one operation whose number never changes
  static constexpr int input_flag = 1, output_flag = 2, compute_flag = 16;

  int type;
  Buffer* buffer;
  std::array<std::int64_t, 4> sizes;
  std::array<std::int64_t, 4> strides;
  int operation;
  std::array<std::int32_t, 16> parameters;
  int flags;
  std::array<Tensor*, 10> sources;
  Tensor* viewed;  ///< the owner of a view's memory, which is never a view itself
  std::int64_t view_offset;
  std::byte* data;
  std::array<char, 64> name;
};

/// One split of a larger graph. The counts of uses are of the whole, in a table with linear probing.
struct Graph {
  int capacity, node_count, leaf_count;
  Tensor** nodes;
  std::array<void*, 3> unused;
  const std::int32_t* use_counts;
  std::size_t slot_count;
  const std::uint32_t* occupied_slots;  ///< a bit each
  Tensor* const* slot_tensors;
  int order;
  std::uint64_t identity;  ///< if not 0, it changes whenever the graph does; read it through Host
};

struct ContextOptions {
  std::size_t bytes;
  void* memory;  ///< null: ggml allocates it
  bool without_data;
};

struct Properties {
  const char* name;
  const char* description;
  std::size_t free_bytes, total_bytes;
  DeviceKind kind;
  const char* bus_id;
  bool asynchronous, host_buffers, wraps_host_memory, events;
  bool loads_mapped_files;  ///< padding in the first versions
};

/// Where a table has a pointer of type T. Nothing if this ggml has no such entry.
template <class T>
struct Entry {
  std::optional<std::size_t> place{};
};

/// A table of calls, with the fields that ggml reads beside them. What kiln does not set is null, which for ggml means
/// that a backend lacks the call.
struct Table {
  static constexpr std::size_t capacity = 64;

  template <class T>
  void set(const Entry<T>& entry, std::type_identity_t<T> value) {
    if (entry.place) words.at(*entry.place) = reinterpret_cast<void*>(value);
  }

  std::array<void*, capacity> words{};
};

// ggml hands these back to their calls. `context` lies past all that it reads, and is there only in kiln's own.
struct BufferType : Table {
  void* context = nullptr;
};
struct Backend : Table {
  void* context = nullptr;
};
struct Device : Table {
  void* context = nullptr;
};
struct Registry : Table {
  void* context = nullptr;
};

struct Event {
  Device* device;
  void* context;
};

using Guid = std::array<std::uint8_t, 16>;

}  // namespace kiln::ggml::abi
