// Where the ggml at hand looks for each of a backend's calls. Its tables are internal, and gain, lose and move entries
// between two versions, so kiln assumes no order: it asks.
#pragma once

#include "ggml_abi/functions.hpp"

namespace kiln::ggml {
namespace abi {

template <class Signature>
using Call = Entry<Signature*>;

struct BufferTypeLayout {
  Call<const char*(BufferType*)> name;
  Call<Buffer*(BufferType*, std::size_t)> allocate;
  Call<std::size_t(BufferType*)> alignment;
  Call<std::size_t(BufferType*, const Tensor*)> tensor_bytes;
  Call<bool(BufferType*)> is_host;
  Entry<Device*> device;
};

/// A version has the copies of one tensor, or those of a list, or both.
struct BufferLayout {
  Call<void(Buffer*)> free;
  Call<void*(Buffer*)> base;
  Call<Status(Buffer*, Tensor*)> place_tensor;
  Call<void(Buffer*, std::uint8_t)> clear;
  Call<void(Buffer*, Tensor*, std::uint8_t, std::size_t offset, std::size_t bytes)> fill;
  Call<void(Buffer*, Tensor*, const void*, std::size_t offset, std::size_t bytes)> write;
  Call<void(Buffer*, const Tensor*, void*, std::size_t offset, std::size_t bytes)> read;
  Call<bool(Buffer*, const Tensor* from, Tensor* to)> copy;
  Call<void(Buffer*, Tensor*, const void*, std::size_t offset, std::size_t bytes, std::size_t rows,
            std::size_t to_stride, std::size_t from_stride)>
      write_rows;
  Call<void(Buffer*, const Tensor*, void*, std::size_t offset, std::size_t bytes, std::size_t rows,
            std::size_t from_stride, std::size_t to_stride)>
      read_rows;
  Call<void(Buffer*, Tensor* const*, const void* const*, SizeList offsets, SizeList bytes, std::size_t)> write_list;
  Call<void(Buffer*, const Tensor* const*, void* const*, SizeList offsets, SizeList bytes, std::size_t)> read_list;
  Call<bool(Buffer*, const Tensor* const* from, Tensor* const* to, std::size_t)> copy_list;
  std::size_t context = 0;  ///< the place of that field, after the calls
};

struct BackendLayout {
  Entry<Guid*> guid;
  Call<const char*(Backend*)> name;
  Call<void(Backend*)> free;
  Call<void(Backend*, Tensor*, const void*, std::size_t offset, std::size_t bytes)> write;
  Call<void(Backend*, const Tensor*, void*, std::size_t offset, std::size_t bytes)> read;
  Call<bool(Backend* source, Backend* destination, const Tensor* from, Tensor* to)> copy;
  Call<void(Backend*)> synchronize;
  Call<Status(Backend*, Graph*)> compute;
  Call<void(Backend*, Event*)> record;
  Call<void(Backend*, Event*)> wait;
  Entry<Device*> device;
};

struct DeviceLayout {
  Call<const char*(Device*)> name;
  Call<const char*(Device*)> description;
  Call<void(Device*, std::size_t* free, std::size_t* total)> memory;
  Call<DeviceKind(Device*)> kind;
  Call<void(Device*, Properties*)> properties;
  Call<Backend*(Device*, const char*)> open;
  Call<BufferType*(Device*)> buffer_type;
  Call<BufferType*(Device*)> host_buffer_type;
  Call<bool(Device*, const Tensor*)> supports;
  Call<bool(Device*, BufferType*)> reaches;
  Call<bool(Device*, const Tensor*)> worth_uploading;
  Call<Event*(Device*)> new_event;
  Call<void(Device*, Event*)> free_event;
  Call<void(Device*, Event*)> synchronize_event;
  Entry<Registry*> registry;
  std::size_t properties_bytes = 0;
};

/// It starts with the version of the interface, an int.
struct RegistryLayout {
  Call<const char*(Registry*)> name;
  Call<std::size_t(Registry*)> device_count;
  Call<Device*(Registry*, std::size_t)> device;
};

struct Layout {
  BufferTypeLayout buffer_type;
  BufferLayout buffer;
  BackendLayout backend;
  DeviceLayout device;
  RegistryLayout registry;
};

}  // namespace abi

/// Throws if a call that kiln cannot do without is missing, or gets other arguments than kiln expects. ggml's tensors
/// must have been checked.
[[nodiscard]] abi::Layout probe_layout(const abi::Functions& ggml);

}  // namespace kiln::ggml
