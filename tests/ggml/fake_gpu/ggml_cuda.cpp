// Stands in for libggml-cuda.so: a backend with no score, which shows the fake driver's GPU and can do nothing with it.
#include <dlfcn.h>

#include <cstring>

#include "ggml_abi/host.hpp"

extern "C" [[gnu::visibility("default")]] void* ggml_backend_init() {
  using namespace kiln::ggml;
  static abi::Registry registry;
  static abi::Device device;
  const Host host([](const char* name) { return dlsym(RTLD_DEFAULT, name); });
  const int version = host.interface_version();
  std::memcpy(registry.words.data(), &version, sizeof version);
  registry.set(host.layout.registry.name, [](abi::Registry*) { return "CUDA"; });
  registry.set(host.layout.registry.device_count, [](abi::Registry*) { return std::size_t{1}; });
  registry.set(host.layout.registry.device, [](abi::Registry*, std::size_t) { return &device; });
  device.set(host.layout.device.name, [](abi::Device*) { return "CUDA0"; });
  device.set(host.layout.device.description, [](abi::Device*) { return "NVIDIA H100"; });
  device.set(host.layout.device.kind, [](abi::Device*) { return abi::DeviceKind::gpu; });
  device.set(host.layout.device.memory, [](abi::Device*, std::size_t* free, std::size_t* all) { *free = *all = 0; });
  device.set(host.layout.device.registry, &registry);
  return &registry;
}
