#include "ops/scratch.hpp"

#include <algorithm>
#include <bit>

namespace kiln::ops {

Scratch::Set& Scratch::Sets::of(CUcontext context, Stream stream) {
  const std::thread::id owner = stream == CU_STREAM_PER_THREAD ? std::this_thread::get_id() : std::thread::id{};
  const std::scoped_lock lock(mutex);
  return all[{context, stream == CU_STREAM_LEGACY ? nullptr : stream, owner}];
}

Scratch::Scratch(jit::Engine& engine, Stream stream)
    : engine_(engine), set_(engine.extension<Sets>().of(engine.enter().context(), stream)), lock_(set_.mutex) {}

void Scratch::release(jit::Engine& engine, Stream stream) {
  engine.release_blas(stream);
  Sets& sets = engine.extension<Sets>();
  const std::scoped_lock lock(sets.mutex);
  std::erase_if(sets.all, [&](const auto& entry) { return std::get<Stream>(entry.first) == stream; });
}

std::byte* Scratch::bytes(std::size_t count) {
  constexpr std::size_t least = 2 << 20;
  if (set_.buffers.empty() || set_.buffers.back().size() < count) {
    set_.buffers.emplace_back(engine_.gpu(), std::bit_ceil(std::max(count, least)));
  }
  return set_.buffers.back().data();
}

std::uint32_t* Scratch::flags() {
  return reinterpret_cast<std::uint32_t*>(filled(set_.flags, flag_count * sizeof(std::uint32_t), 0));
}

void* Scratch::mailboxes() { return filled(set_.mailboxes, mailbox_bytes, 0xff); }

std::byte* Scratch::filled(cuda::Memory& memory, std::size_t count, unsigned char value) {
  if (memory.size() == 0) {
    // On a stream of its own: the caller's may be capturing, and then the fill would wait for a replay.
    const cuda::RelaxedCapture relaxed(engine_.driver());
    cuda::Memory fresh(engine_.gpu(), count);
    const cuda::OwnedStream side(engine_.gpu());
    engine_.driver().memset8_async(fresh.address(), value, count, side.get());
    side.synchronize();
    memory = std::move(fresh);
  }
  return memory.data();
}

}  // namespace kiln::ops
