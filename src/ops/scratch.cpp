#include "ops/scratch.hpp"

#include <algorithm>
#include <bit>

namespace kiln::ops {
namespace {

template <class T = std::byte>
T* made_up() {
  return reinterpret_cast<T*>(std::uintptr_t{1} << 32U);
}

std::byte* at_least(std::size_t count, std::vector<cuda::Memory>& buffers, jit::Engine& engine) {
  constexpr std::size_t least = 2 << 20;
  if (buffers.empty() || buffers.back().size() < count)
    buffers.emplace_back(engine.gpu(), std::bit_ceil(std::max(count, least)));
  return buffers.back().data();
}

}  // namespace

Scratch::Scratch(jit::Engine& engine, Stream stream)
    : engine_(engine),
      stream_(stream),
      lease_(engine.extension<ScratchPool>().lease(stream)),
      lock_(lease_.set->mutex) {
  if (lease_.is_shared) engine.driver().stream_wait_event(stream, lease_.set->last_use.get(), 0);
}

Scratch::~Scratch() {
  if (!lease_.is_shared) return;
  const cuda::Driver& driver = engine_.driver();
  if (driver.event_record.unchecked(lease_.set->last_use.get(), stream_) != CUDA_SUCCESS)
    driver.stream_synchronize.unchecked(stream_);
}

std::uint32_t* Scratch::flags() const {
  return lease_.set ? lease_.set->flags.data<std::uint32_t>() : made_up<std::uint32_t>();
}

std::byte* Scratch::bytes(std::size_t count) {
  return lease_.set ? at_least(count, lease_.set->buffers, engine_) : made_up();
}

std::byte* Scratch::weights_room(std::size_t count) {
  return lease_.set ? at_least(count, lease_.set->rooms, engine_) : made_up();
}

void Scratch::reserve() {
  (void)mailboxes();
  for (const auto& [buffers, bytes] :
       {std::pair{&lease_.set->rooms, usual_weights_room}, {&lease_.set->buffers, usual_bytes}}) {
    if (buffers->empty()) buffers->emplace_back(engine_.gpu(), bytes);
  }
}

void* Scratch::mailboxes() {
  if (!lease_.set) return made_up();
  cuda::Memory& memory = lease_.set->mailboxes;
  if (memory.size() == 0) memory = filled_memory(engine_.gpu(), mailbox_bytes, 0xff);
  return memory.data();
}

std::span<std::byte> Scratch::blas_workspace() {
  cuda::Memory& memory = lease_.set->blas_workspace;
  if (memory.size() == 0) memory = cuda::Memory(engine_.gpu(), engine_.blas().workspace_bytes());
  return {memory.data(), memory.size()};
}

}  // namespace kiln::ops
