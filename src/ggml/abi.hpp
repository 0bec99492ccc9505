// The little of ggml's binary interface that a backend needs. Only the order and the sizes of the fields matter, and
// Host checks those that differ between versions. An entry that kiln leaves empty is a plain pointer.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace kiln::ggml::abi {

struct Buffer;
struct Backend;
struct Device;
struct Registry;
union BufferType;

enum class Status : int { out_of_memory = -2, failed = -1, success = 0 };
enum class Usage : int { any, weights, compute };
enum class Level : int { debug = 1, info, warn, error };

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
  std::array<void*, 2> unused;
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
  std::uint64_t identity;  ///< if not 0, it changes whenever the graph does
};

/// Each generation is the API version that a registry must claim.
enum class Generation : int { second = 2, third = 3 };

struct BufferTypeCalls {
  const char* (*name)(BufferType*) = nullptr;
  Buffer* (*allocate)(BufferType*, std::size_t) = nullptr;
  std::size_t (*alignment)(BufferType*) = nullptr;
  std::size_t (*tensor_bytes)(BufferType*, const Tensor*) = nullptr;
  bool (*is_host)(BufferType*) = nullptr;
};

union BufferType {
  struct Second {
    decltype(BufferTypeCalls::name) name;
    decltype(BufferTypeCalls::allocate) allocate;
    decltype(BufferTypeCalls::alignment) alignment;
    void* largest_size;
    decltype(BufferTypeCalls::tensor_bytes) tensor_bytes;
    decltype(BufferTypeCalls::is_host) is_host;
    Device* device;
    void* context;
  } second;
  struct Third {
    decltype(BufferTypeCalls::name) name;
    decltype(BufferTypeCalls::allocate) allocate;
    void* allocate_list;
    decltype(BufferTypeCalls::alignment) alignment;
    void* largest_size;
    decltype(BufferTypeCalls::tensor_bytes) tensor_bytes;
    void* list_bytes;
    decltype(BufferTypeCalls::is_host) is_host;
    Device* device;
    void* context;
  } third;
};

/// A version without the last three entries is passed them all the same, and reads only those before.
struct BufferCalls {
  void (*free)(Buffer*) = nullptr;
  void* (*base)(Buffer*) = nullptr;
  void* prepare_tensor = nullptr;
  void (*fill)(Buffer*, Tensor*, std::uint8_t, std::size_t offset, std::size_t bytes) = nullptr;
  void (*write)(Buffer*, Tensor*, const void*, std::size_t offset, std::size_t bytes) = nullptr;
  void (*read)(Buffer*, const Tensor*, void*, std::size_t offset, std::size_t bytes) = nullptr;
  std::array<void*, 2> strided_copies{};
  bool (*copy)(Buffer*, const Tensor* from, Tensor* to) = nullptr;
  void (*clear)(Buffer*, std::uint8_t) = nullptr;
  void* reset = nullptr;
  std::array<void*, 3> list_copies{};
};

/// What follows the calls in a buffer.
struct BufferFields {
  BufferType* type;
  void* context;
  std::size_t bytes;
  Usage usage;
};

struct Event {
  Device* device;
  void* context;
};

struct Backend {
  const std::array<std::uint8_t, 16>* kind = nullptr;
  const char* (*name)(Backend*) = nullptr;
  void (*free)(Backend*) = nullptr;
  void (*write)(Backend*, Tensor*, const void*, std::size_t offset, std::size_t bytes) = nullptr;
  void (*read)(Backend*, const Tensor*, void*, std::size_t offset, std::size_t bytes) = nullptr;
  std::array<void*, 2> strided_copies{};
  bool (*copy)(Backend* source, Backend* destination, const Tensor* from, Tensor* to) = nullptr;
  void (*synchronize)(Backend*) = nullptr;
  std::array<void*, 4> plans{};
  Status (*compute)(Backend*, Graph*) = nullptr;
  void (*record)(Backend*, Event*) = nullptr;
  void (*wait)(Backend*, Event*) = nullptr;
  void* reorder = nullptr;
  Device* device = nullptr;
  void* context = nullptr;
};

struct Properties {
  static constexpr int gpu = 1;

  const char* name;
  const char* description;
  std::size_t free_bytes, total_bytes;
  int kind;
  const char* bus_id;
  bool asynchronous, host_buffers, wraps_host_memory, events;
  bool loads_mapped_files;  ///< padding in the first versions
};

struct Device {
  const char* (*name)(Device*) = nullptr;
  const char* (*description)(Device*) = nullptr;
  void (*memory)(Device*, std::size_t* free, std::size_t* total) = nullptr;
  int (*kind)(Device*) = nullptr;
  void (*properties)(Device*, Properties*) = nullptr;
  Backend* (*open)(Device*, const char*) = nullptr;
  BufferType* (*buffer_type)(Device*) = nullptr;
  BufferType* (*host_buffer_type)(Device*) = nullptr;
  void* wrap_host_memory = nullptr;
  bool (*supports)(Device*, const Tensor*) = nullptr;
  bool (*reaches)(Device*, BufferType*) = nullptr;
  bool (*worth_uploading)(Device*, const Tensor*) = nullptr;
  Event* (*new_event)(Device*) = nullptr;
  void (*free_event)(Device*, Event*) = nullptr;
  void (*synchronize_event)(Device*, Event*) = nullptr;
  Registry* registry = nullptr;
  void* context = nullptr;
};

struct Registry {
  Generation generation = Generation::second;
  const char* (*name)(Registry*) = nullptr;
  std::size_t (*device_count)(Registry*) = nullptr;
  Device* (*device)(Registry*, std::size_t) = nullptr;
  void* extension = nullptr;
  void* context = nullptr;
};

}  // namespace kiln::ggml::abi
