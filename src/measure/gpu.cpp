#include "measure/gpu.hpp"

#include "jit/engine.hpp"

namespace kiln::measure {

struct Gpu::State {
  Device device;
  cuda::GpuPtr gpu;
  cuda::OwnedStream stream{gpu};
};

Gpu::Gpu(const Device& device) : state_(new State{device, jit::Engine::of(device)->gpu()}) {}

const Device& Gpu::device() const { return state_->device; }

Stream Gpu::stream() const { return state_->stream.get(); }

void Gpu::synchronize() const { state_->stream.synchronize(); }

std::shared_ptr<void> Gpu::allocate(std::size_t bytes) const {
  if (bytes == 0) return nullptr;
  const auto memory = std::make_shared<cuda::Memory>(state_->gpu, bytes);
  return {memory, memory->data()};
}

void Gpu::upload(void* to, std::span<const std::byte> from) const {
  if (from.empty()) return;
  const cuda::ContextScope scope(*state_->gpu);
  state_->gpu->driver().copy_to_device_async(cuda::address(to), from.data(), from.size(), stream());
  synchronize();
}

void Gpu::download(std::span<std::byte> to, const void* from) const {
  if (to.empty()) return;
  const cuda::ContextScope scope(*state_->gpu);
  state_->gpu->driver().copy_to_host_async(to.data(), cuda::address(from), to.size(), stream());
  synchronize();
}

void Gpu::poison(void* memory, std::size_t bytes) const {
  if (bytes == 0) return;
  const cuda::ContextScope scope(*state_->gpu);
  state_->gpu->driver().memset8_async(cuda::address(memory), 0xFF, bytes, stream());
  synchronize();
}

}  // namespace kiln::measure
