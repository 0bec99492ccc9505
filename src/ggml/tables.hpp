// The tables of calls through which ggml uses kiln. No exception leaves one of those calls.
#pragma once

#include "ggml/gpu.hpp"

namespace kiln::ggml {

[[nodiscard]] abi::Device device_table(Gpu& gpu, abi::Registry* registry);
[[nodiscard]] abi::BufferType device_buffer_type(Gpu& gpu);
[[nodiscard]] abi::BufferType pinned_buffer_type(Gpu& gpu);

/// ggml frees it through its table.
[[nodiscard]] abi::Backend* new_backend(Gpu& gpu);

[[nodiscard]] inline Gpu& gpu_of(const abi::Device* device) { return *static_cast<Gpu*>(device->context); }
[[nodiscard]] inline Gpu& gpu_of(const abi::BufferType* type) { return *static_cast<Gpu*>(type->context); }

[[nodiscard]] inline const cuda::Event& event_of(const abi::Event* event) {
  return *static_cast<const cuda::Event*>(event->context);
}

}  // namespace kiln::ggml
