// The functions of ggml that kiln calls. It is linked to no ggml, and finds them by name.
#pragma once

#include <functional>
#include <string_view>

#include "ggml_abi/abi.hpp"

// Each has ggml's name without "ggml_". The optional ones are missing from some versions, or belong to the registry of
// backends, which a program need not have.
// clang-format off
#define KILN_GGML_FUNCTIONS(needed, optional)                                                                          \
  needed(version, const char*())                                                                                       \
  needed(abort, void(const char* file, int line, const char* format, ...))                                             \
  needed(init, Context*(ContextOptions))                                                                               \
  needed(free, void(Context*))                                                                                         \
  needed(type_name, const char*(int))                                                                                  \
  needed(type_size, std::size_t(int))                                                                                  \
  needed(blck_size, std::int64_t(int))                                                                                 \
  needed(op_desc, const char*(const Tensor*))                                                                          \
  needed(nbytes, std::size_t(const Tensor*))                                                                           \
  needed(get_data, void*(const Tensor*))                                                                               \
  needed(get_name, const char*(const Tensor*))                                                                         \
  needed(set_input, void(Tensor*))                                                                                     \
  needed(set_output, void(Tensor*))                                                                                    \
  needed(new_tensor, Tensor*(Context*, int type, int dimensions, const std::int64_t* sizes))                           \
  needed(view_1d, Tensor*(Context*, Tensor*, std::int64_t size, std::size_t offset))                                   \
  needed(scale, Tensor*(Context*, Tensor*, float))                                                                     \
  needed(add, Tensor*(Context*, Tensor*, Tensor*))                                                                     \
  needed(new_graph_custom, Graph*(Context*, std::size_t nodes, bool gradients))                                        \
  needed(build_forward_expand, void(Graph*, Tensor*))                                                                  \
  needed(graph_add_node, void(Graph*, Tensor*))                                                                        \
  needed(graph_nodes, Tensor**(Graph*))                                                                                \
  needed(backend_cpu_buffer_type, BufferType*())                                                                       \
  needed(backend_buft_name, const char*(BufferType*))                                                                  \
  needed(backend_buft_alloc_buffer, Buffer*(BufferType*, std::size_t))                                                 \
  needed(backend_buft_get_alignment, std::size_t(BufferType*))                                                         \
  needed(backend_buft_get_alloc_size, std::size_t(BufferType*, const Tensor*))                                         \
  needed(backend_buft_is_host, bool(BufferType*))                                                                      \
  needed(backend_buft_get_device, Device*(BufferType*))                                                                \
  needed(backend_buffer_init, Buffer*(BufferType*, Table, void* context, std::size_t))                                 \
  needed(backend_buffer_free, void(Buffer*))                                                                           \
  needed(backend_buffer_get_type, BufferType*(const Buffer*))                                                          \
  needed(backend_buffer_get_size, std::size_t(const Buffer*))                                                          \
  needed(backend_buffer_get_usage, Usage(const Buffer*))                                                               \
  needed(backend_buffer_get_base, void*(Buffer*))                                                                      \
  needed(backend_buffer_init_tensor, Status(Buffer*, Tensor*))                                                         \
  needed(backend_buffer_clear, void(Buffer*, std::uint8_t))                                                            \
  optional(backend_buffer_copy_tensor, bool(const Tensor*, Tensor*))                                                   \
  needed(backend_tensor_memset, void(Tensor*, std::uint8_t, std::size_t offset, std::size_t bytes))                    \
  needed(backend_tensor_set, void(Tensor*, const void*, std::size_t offset, std::size_t bytes))                        \
  needed(backend_tensor_get, void(const Tensor*, void*, std::size_t offset, std::size_t bytes))                        \
  optional(backend_tensor_set_2d, void(Tensor*, const void*, std::size_t offset, std::size_t bytes, std::size_t rows,  \
                                       std::size_t to_stride, std::size_t from_stride))                                \
  optional(backend_tensor_get_2d, void(const Tensor*, void*, std::size_t offset, std::size_t bytes, std::size_t rows,  \
                                       std::size_t from_stride, std::size_t to_stride))                                \
  optional(backend_tensor_set_n, void(Tensor* const*, const void*, SizeList, SizeList, SizeList, std::size_t))         \
  optional(backend_tensor_get_n, void(const Tensor* const*, void*, SizeList, SizeList, SizeList, std::size_t))         \
  optional(backend_tensor_copy_n, void(const Tensor* const*, Tensor* const*, std::size_t))                             \
  needed(backend_guid, const Guid*(Backend*))                                                                          \
  needed(backend_name, const char*(Backend*))                                                                          \
  needed(backend_free, void(Backend*))                                                                                 \
  needed(backend_get_device, Device*(Backend*))                                                                        \
  needed(backend_synchronize, void(Backend*))                                                                          \
  needed(backend_tensor_set_async, void(Backend*, Tensor*, const void*, std::size_t offset, std::size_t bytes))        \
  needed(backend_tensor_get_async, void(Backend*, const Tensor*, void*, std::size_t offset, std::size_t bytes))        \
  needed(backend_tensor_copy_async, void(Backend*, Backend*, const Tensor*, Tensor*))                                  \
  needed(backend_graph_compute_async, Status(Backend*, Graph*))                                                        \
  needed(backend_event_new, Event*(Device*))                                                                           \
  needed(backend_event_free, void(Event*))                                                                             \
  needed(backend_event_record, void(Event*, Backend*))                                                                 \
  needed(backend_event_synchronize, void(Event*))                                                                      \
  needed(backend_event_wait, void(Backend*, Event*))                                                                   \
  needed(backend_dev_name, const char*(Device*))                                                                       \
  needed(backend_dev_description, const char*(Device*))                                                                \
  needed(backend_dev_memory, void(Device*, std::size_t* free, std::size_t* total))                                     \
  needed(backend_dev_type, DeviceKind(Device*))                                                                        \
  needed(backend_dev_get_props, void(Device*, Properties*))                                                            \
  needed(backend_dev_backend_reg, Registry*(Device*))                                                                  \
  needed(backend_dev_init, Backend*(Device*, const char*))                                                             \
  needed(backend_dev_buffer_type, BufferType*(Device*))                                                                \
  needed(backend_dev_host_buffer_type, BufferType*(Device*))                                                           \
  needed(backend_dev_supports_op, bool(Device*, const Tensor*))                                                        \
  needed(backend_dev_supports_buft, bool(Device*, BufferType*))                                                        \
  needed(backend_dev_offload_op, bool(Device*, const Tensor*))                                                         \
  needed(backend_reg_name, const char*(Registry*))                                                                     \
  needed(backend_reg_dev_count, std::size_t(Registry*))                                                                \
  needed(backend_reg_dev_get, Device*(Registry*, std::size_t))                                                         \
  optional(backend_dev_count, std::size_t())                                                                           \
  optional(backend_dev_get, Device*(std::size_t))                                                                      \
  optional(backend_register, void(Registry*))                                                                          \
  optional(backend_load, Registry*(const char* path))
// clang-format on

namespace kiln::ggml {

/// The address of one of ggml's functions, or null.
using Lookup = std::function<void*(const char* name)>;

namespace abi {

using SizeList = const std::size_t*;

struct Functions {
#define KILN_MEMBER(name, signature) std::add_pointer_t<signature> name = nullptr;
  KILN_GGML_FUNCTIONS(KILN_MEMBER, KILN_MEMBER)
#undef KILN_MEMBER
};

}  // namespace abi

/// Throws unless this is ggml 0.12 or later, and has all that are needed.
[[nodiscard]] abi::Functions find_functions(const Lookup& lookup);

/// Throws the Error for a ggml that kiln cannot serve.
[[noreturn]] void decline_host(std::string_view cause);

}  // namespace kiln::ggml
