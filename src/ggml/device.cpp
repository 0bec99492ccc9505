// ggml's device: what a GPU is, and what it computes.
#include "ggml/admission.hpp"
#include "ggml/tables.hpp"
#include "platform/memory.hpp"

namespace kiln::ggml {
namespace {

bool supports(abi::Device* device, const abi::Tensor* node) {
  Gpu& gpu = gpu_of(device);
  bool supported = false;
  gpu.attempt([&] { supported = accepts(gpu, *node); });
  return supported;
}

bool worth_uploading(abi::Device* device, const abi::Tensor* node) {
  const std::string_view operation = gpu_of(device).host.operation_of(*node);
  if (operation == "GET_ROWS") return false;
  const auto [columns, rows, matrices, batches] = node->sizes;
  // A product's matrices may be heads, as in latent attention.
  const bool by_slot = operation == "MUL_MAT_ID" || operation == "ROPE";
  const std::int64_t tokens = operation == "MUL_MAT" ? rows : by_slot ? matrices : rows * matrices * batches;
  return tokens >= gpu_of(device).switches.least_tokens_to_upload;
}

/// It shares the host's memory, as on Jetson and DGX Spark.
bool is_integrated(const Gpu& gpu) {
  int integrated = 0;
  gpu.engine->driver().device_attribute.unchecked(&integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED,
                                                  gpu.engine->gpu()->device());
  return integrated != 0;
}

abi::DeviceKind kind(abi::Device* device) {
  return is_integrated(gpu_of(device)) ? abi::DeviceKind::integrated_gpu : abi::DeviceKind::gpu;
}

void memory(abi::Device* device, std::size_t* free, std::size_t* total) {
  Gpu& gpu = gpu_of(device);
  *free = *total = 0;
  gpu.attempt([&] {
    const auto scope = gpu.engine->enter();
    gpu.engine->driver().mem_info(free, total);
    // There, the driver counts the page cache as used.
    if (is_integrated(gpu)) *free = std::min(platform::available_memory().value_or(*free), *total);
  });
}

const char* description(abi::Device* device) { return gpu_of(device).description.c_str(); }

void properties(abi::Device* device, abi::Properties* out) {
  const Gpu& gpu = gpu_of(device);
  *out = {.name = gpu.name.c_str(),
          .description = description(device),
          .free_bytes = 0,
          .total_bytes = 0,
          .kind = kind(device),
          .bus_id = gpu.bus_id.empty() ? nullptr : gpu.bus_id.c_str(),
          .asynchronous = true,
          .host_buffers = true,
          .wraps_host_memory = false,
          .events = true,
          .loads_mapped_files = !is_integrated(gpu)};  // or the weights would be in that memory twice
  memory(device, &out->free_bytes, &out->total_bytes);
}

abi::Backend* open(abi::Device* device, const char* /*parameters*/) {
  abi::Backend* backend = nullptr;
  gpu_of(device).attempt([&] { backend = new_backend(gpu_of(device)); });
  return backend;
}

abi::Event* new_event(abi::Device* device) {
  Gpu& gpu = gpu_of(device);
  abi::Event* event = nullptr;
  gpu.attempt([&] { event = new abi::Event{device, new cuda::Event(gpu.engine->gpu(), CU_EVENT_DISABLE_TIMING)}; });
  return event;
}

void synchronize_event(abi::Device* device, abi::Event* event) {
  Gpu& gpu = gpu_of(device);
  gpu.must([&] {
    const auto scope = gpu.engine->enter();
    gpu.engine->driver().event_synchronize(event_of(event).get());
  });
}

}  // namespace

abi::Device device_table(Gpu& gpu, abi::Registry* registry) {
  const abi::DeviceLayout& layout = gpu.host.layout.device;
  abi::Device table{{}, &gpu};
  table.set(layout.name, [](abi::Device* device) { return gpu_of(device).name.c_str(); });
  table.set(layout.description, description);
  table.set(layout.memory, memory);
  table.set(layout.kind, kind);
  table.set(layout.properties, properties);
  table.set(layout.open, open);
  table.set(layout.buffer_type, [](abi::Device* device) { return &gpu_of(device).buffer_type; });
  table.set(layout.host_buffer_type, [](abi::Device* device) { return gpu_of(device).host_buffer_type; });
  table.set(layout.supports, supports);
  table.set(layout.reaches,
            [](abi::Device* device, abi::BufferType* type) { return type == &gpu_of(device).buffer_type; });
  table.set(layout.worth_uploading, worth_uploading);
  table.set(layout.new_event, new_event);
  table.set(layout.free_event, [](abi::Device* /*device*/, abi::Event* event) {
    delete &event_of(event);
    delete event;
  });
  table.set(layout.synchronize_event, synchronize_event);
  table.set(layout.registry, registry);
  return table;
}

}  // namespace kiln::ggml
