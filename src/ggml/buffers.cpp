// ggml's buffers: in a GPU's memory, and in pinned host memory.
#include <atomic>
#include <cstring>

#include "ggml/tables.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

using abi::Buffer;
using abi::SizeList;

constexpr std::size_t alignment = 256;

// A buffer's calls are given nothing but the buffer, and where its fields lie depends on the version of ggml.
std::atomic<const Host*> the_host = nullptr;
const Host& host() { return *the_host.load(); }

Range range_of(const abi::Tensor* tensor, std::size_t offset, std::size_t bytes) {
  return {tensor->data + offset, bytes};
}

Range range_of(const abi::Tensor* tensor) { return {tensor->data, host().ggml.nbytes(tensor)}; }

/// Nothing unless the tensor needs more room than ggml gives it to be repacked where it lies.
std::optional<WeightsShape> padded_shape_of(const abi::Tensor& tensor) {
  if (tensor.operation != abi::Tensor::leaf || tensor.viewed != nullptr) return std::nullopt;
  const auto shape = weights_shape_of(tensor);
  if (!shape || !host().agrees_on_type_of(tensor)) return std::nullopt;
  return RepackedTensors::room_for(*shape) > quant::file_bytes(*shape) ? shape : std::nullopt;
}

struct OnDevice {
  using Memory = cuda::Memory;

  static Gpu& gpu(const Buffer* buffer) { return gpu_of(host().ggml.backend_buffer_get_type(buffer)); }

  /// Calls action(repacked, transfers), and returns when the copies that it starts are as good as over.
  template <class Action>
  static void transfer(const Buffer* buffer, const Action& action) {
    gpu(buffer).must([&] {
      const Gpu::Access access(gpu(buffer));
      action(access.repacked(), access.transfers());
      access.transfers().settle();
    });
  }

  static void release(const Buffer* buffer, Range all) {
    gpu(buffer).attempt([&] {
      const Gpu::Access access(gpu(buffer));
      access.repacked().forget(all);
      // Freeing does not promise to wait for the work that still uses the memory.
      gpu(buffer).engine->driver().context_synchronize.unchecked();
    });
  }

  /// ggml calls this for each tensor that it has sized by tensor_bytes().
  static abi::Status place(Buffer* buffer, abi::Tensor* tensor) {
    const auto shape = padded_shape_of(*tensor);
    if (!shape) return abi::Status::success;
    return gpu(buffer).attempt([&] { Gpu::Access(gpu(buffer)).repacked().note_room(tensor->data, *shape); });
  }

  static void fill(const Buffer* buffer, Range range, std::uint8_t value) {
    transfer(buffer, [&](RepackedTensors& repacked, Transfers& transfers) {
      repacked.prepare_to_write(range);
      transfers.fill(range, value);
    });
  }

  static void write(Buffer* buffer, abi::Tensor* const* tensors, const void* const* from, SizeList offsets,
                    SizeList bytes, std::size_t count) {
    transfer(buffer, [&](RepackedTensors& repacked, Transfers& transfers) {
      for (std::size_t i = 0; i < count; ++i) {
        repacked.prepare_to_write(range_of(tensors[i], offsets[i], bytes[i]));
        transfers.write(range_of(tensors[i], offsets[i], bytes[i]), from[i]);
      }
    });
  }

  /// A split by tensors gives each GPU a part of each row. Without this, ggml makes a call for each.
  static void write_rows(Buffer* buffer, abi::Tensor* tensor, const void* from, std::size_t offset, std::size_t bytes,
                         std::size_t rows, std::size_t to_stride, std::size_t from_stride) {
    const std::size_t adjoining = to_stride == bytes ? rows : 1;
    transfer(buffer, [&](RepackedTensors& repacked, Transfers& transfers) {
      for (std::size_t row = 0; row < rows; row += adjoining) {
        const Range to = range_of(tensor, offset + row * to_stride, adjoining * bytes);
        repacked.prepare_to_write(to);
        transfers.gather(to, static_cast<const std::byte*>(from) + row * from_stride, bytes, from_stride);
      }
    });
  }

  static void read_rows(Buffer* buffer, const abi::Tensor* tensor, void* to, std::size_t offset, std::size_t bytes,
                        std::size_t rows, std::size_t from_stride, std::size_t to_stride) {
    const std::size_t adjoining = from_stride == bytes ? rows : 1;
    transfer(buffer, [&](RepackedTensors& repacked, Transfers& transfers) {
      for (std::size_t row = 0; row < rows; row += adjoining) {
        const Range from = range_of(tensor, offset + row * from_stride, adjoining * bytes);
        repacked.restore(from);
        transfers.scatter(static_cast<std::byte*>(to) + row * to_stride, from, bytes, to_stride);
      }
    });
  }

  static void read(Buffer* buffer, const abi::Tensor* const* tensors, void* const* to, SizeList offsets, SizeList bytes,
                   std::size_t count) {
    transfer(buffer, [&](RepackedTensors& repacked, Transfers& transfers) {
      for (std::size_t i = 0; i < count; ++i) {
        const Range from = range_of(tensors[i], offsets[i], bytes[i]);
        if (repacked.read_part(to[i], from)) continue;
        repacked.restore(from);
        transfers.read(to[i], from);
      }
    });
  }

  static bool copy(Buffer* buffer, const abi::Tensor* const* from, abi::Tensor* const* to, std::size_t count) {
    if (!std::all_of(from, from + count, [&](const abi::Tensor* source) { return gpu(buffer).holds(*source); }))
      return false;
    transfer(buffer, [&](RepackedTensors& repacked, Transfers& transfers) {
      for (std::size_t i = 0; i < count; ++i) {
        if (from[i] == to[i]) continue;
        repacked.restore(range_of(from[i]));
        repacked.prepare_to_write(range_of(to[i]));
        transfers.copy(range_of(to[i]), from[i]->data);
      }
    });
    return true;
  }
};

struct Pinned {
  using Memory = graph::PinnedMemory;

  static void release(const Buffer* /*buffer*/, Range /*all*/) {}
  static abi::Status place(Buffer* /*buffer*/, abi::Tensor* /*tensor*/) { return abi::Status::success; }
  static void fill(const Buffer* /*buffer*/, Range range, std::uint8_t value) {
    std::memset(range.data(), value, range.size());
  }

  static void write(Buffer* /*buffer*/, abi::Tensor* const* tensors, const void* const* from, SizeList offsets,
                    SizeList bytes, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) std::memcpy(tensors[i]->data + offsets[i], from[i], bytes[i]);
  }

  static void read(Buffer* /*buffer*/, const abi::Tensor* const* tensors, void* const* to, SizeList offsets,
                   SizeList bytes, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) std::memcpy(to[i], tensors[i]->data + offsets[i], bytes[i]);
  }

  /// ggml then copies through read().
  static bool copy(Buffer* /*buffer*/, const abi::Tensor* const* /*from*/, abi::Tensor* const* /*to*/,
                   std::size_t /*count*/) {
    return false;
  }
};

template <class Kind>
Kind::Memory* memory_of(const Buffer* buffer) {
  return static_cast<Kind::Memory*>(host().context_of(buffer));
}

template <class Kind>
Range whole(const Buffer* buffer) {
  return {memory_of<Kind>(buffer)->data(), host().ggml.backend_buffer_get_size(buffer)};
}

/// The calls on one tensor are those on a list of one.
template <class Kind>
abi::Table calls_of(const abi::BufferLayout& layout) {
  abi::Table calls;
  calls.set(layout.free, [](Buffer* buffer) {
    Kind::release(buffer, whole<Kind>(buffer));
    delete memory_of<Kind>(buffer);
  });
  calls.set(layout.base, [](Buffer* buffer) -> void* { return whole<Kind>(buffer).data(); });
  calls.set(layout.place_tensor, Kind::place);
  calls.set(layout.clear, [](Buffer* buffer, std::uint8_t value) { Kind::fill(buffer, whole<Kind>(buffer), value); });
  calls.set(layout.fill, [](Buffer* buffer, abi::Tensor* to, std::uint8_t value, std::size_t at, std::size_t bytes) {
    Kind::fill(buffer, range_of(to, at, bytes), value);
  });
  calls.set(layout.write_list, Kind::write);
  if constexpr (std::is_same_v<Kind, OnDevice>) {
    calls.set(layout.write_rows, Kind::write_rows);
    calls.set(layout.read_rows, Kind::read_rows);
  }
  calls.set(layout.read_list, Kind::read);
  calls.set(layout.copy_list, Kind::copy);
  calls.set(layout.write, [](Buffer* buffer, abi::Tensor* to, const void* from, std::size_t at, std::size_t bytes) {
    Kind::write(buffer, &to, &from, &at, &bytes, 1);
  });
  calls.set(layout.read, [](Buffer* buffer, const abi::Tensor* from, void* to, std::size_t at, std::size_t bytes) {
    Kind::read(buffer, &from, &to, &at, &bytes, 1);
  });
  calls.set(layout.copy,
            [](Buffer* buffer, const abi::Tensor* from, abi::Tensor* to) { return Kind::copy(buffer, &from, &to, 1); });
  return calls;
}

template <class Kind>
Buffer* new_buffer(abi::BufferType* type, std::size_t bytes) {
  auto* memory = new Kind::Memory(gpu_of(type).engine->gpu(), bytes);
  return host().ggml.backend_buffer_init(type, calls_of<Kind>(host().layout.buffer), memory, bytes);
}

Buffer* allocate_on_device(abi::BufferType* type, std::size_t bytes) {
  Buffer* buffer = nullptr;
  gpu_of(type).attempt([&] { buffer = new_buffer<OnDevice>(type, bytes); });
  return buffer;
}

Buffer* allocate_pinned(abi::BufferType* type, std::size_t bytes) {
  try {
    return new_buffer<Pinned>(type, bytes);
  } catch (const std::exception& error) {
    gpu_of(type).log_once(LogLevel::warn, text::cat(bytes, " bytes of host memory are not pinned, so their copies are ",
                                                    "slower: ", error.what()));
    return host().ggml.backend_buft_alloc_buffer(host().ggml.backend_cpu_buffer_type(), bytes);
  }
}

std::size_t tensor_bytes(abi::BufferType* /*type*/, const abi::Tensor* tensor) {
  const auto shape = padded_shape_of(*tensor);
  return std::max(host().ggml.nbytes(tensor), shape ? RepackedTensors::room_for(*shape) : 0);
}

abi::BufferType buffer_type(Gpu& gpu) {
  the_host = &gpu.host;
  abi::BufferType type{{}, &gpu};
  type.set(gpu.host.layout.buffer_type.alignment, [](abi::BufferType* /*type*/) { return alignment; });
  type.set(gpu.host.layout.buffer_type.device, &gpu.table);
  return type;
}

}  // namespace

abi::BufferType device_buffer_type(Gpu& gpu) {
  const abi::BufferTypeLayout& layout = gpu.host.layout.buffer_type;
  abi::BufferType type = buffer_type(gpu);
  type.set(layout.name, [](abi::BufferType* self) { return gpu_of(self).name.c_str(); });
  type.set(layout.allocate, allocate_on_device);
  type.set(layout.tensor_bytes, tensor_bytes);
  return type;
}

abi::BufferType pinned_buffer_type(Gpu& gpu) {
  const abi::BufferTypeLayout& layout = gpu.host.layout.buffer_type;
  abi::BufferType type = buffer_type(gpu);
  type.set(layout.name, [](abi::BufferType* /*type*/) { return "Kiln_Host"; });
  type.set(layout.allocate, allocate_pinned);
  type.set(layout.is_host, [](abi::BufferType* /*type*/) { return true; });
  return type;
}

}  // namespace kiln::ggml
