// ggml's buffers: in a GPU's memory, and in pinned host memory.
#include <cstring>

#include "ggml/tables.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

constexpr std::size_t alignment = 256;

// A buffer's calls are given nothing but the buffer, and where its fields lie depends on the version of ggml.
std::atomic<const Host*> host = nullptr;

Card& card_of(const abi::Buffer* buffer) { return Card::BufferType::card_of(host.load()->fields(buffer).type); }

template <class Memory>
Memory* memory_of(const abi::Buffer* buffer) {
  return static_cast<Memory*>(host.load()->fields(buffer).context);
}

Range range_of(const abi::Buffer* buffer) {
  const auto* memory = memory_of<cuda::Memory>(buffer);
  return {memory->data(), memory->size()};
}

template <class Action>
bool with_access(const abi::Buffer* buffer, const Action& action) {
  Card& card = card_of(buffer);
  return card.must([&] {
    const Card::Access access(card);
    action(access.repacked(), access.transfers());
  });
}

std::size_t nominal_bytes(const abi::Tensor& tensor) { return host.load()->bytes_of(tensor); }

constexpr abi::BufferCalls device_calls{
    .free =
        [](abi::Buffer* buffer) {
          with_access(buffer, [&](RepackedTensors& repacked, Transfers& /*transfers*/) {
            repacked.forget(range_of(buffer));
            // Freeing does not promise to wait for the work that still uses the memory.
            card_of(buffer).engine->driver().context_synchronize.unchecked();
          });
          delete memory_of<cuda::Memory>(buffer);
        },
    .base = [](abi::Buffer* buffer) -> void* { return range_of(buffer).data(); },
    .fill =
        [](abi::Buffer* buffer, abi::Tensor* tensor, std::uint8_t value, std::size_t offset, std::size_t bytes) {
          with_access(buffer, [&](RepackedTensors& repacked, Transfers& transfers) {
            repacked.prepare_to_write({tensor->data + offset, bytes});
            transfers.fill({tensor->data + offset, bytes}, value);
          });
        },
    .write =
        [](abi::Buffer* buffer, abi::Tensor* tensor, const void* from, std::size_t offset, std::size_t bytes) {
          with_access(buffer, [&](RepackedTensors& repacked, Transfers& transfers) {
            repacked.prepare_to_write({tensor->data + offset, bytes});
            transfers.write({tensor->data + offset, bytes}, from);
          });
        },
    .read =
        [](abi::Buffer* buffer, const abi::Tensor* tensor, void* to, std::size_t offset, std::size_t bytes) {
          with_access(buffer, [&](RepackedTensors& repacked, Transfers& transfers) {
            repacked.restore({tensor->data + offset, bytes});
            transfers.read(to, {tensor->data + offset, bytes});
          });
        },
    .copy =
        [](abi::Buffer* buffer, const abi::Tensor* from, abi::Tensor* to) {
          return card_of(buffer).holds(*from) &&
                 with_access(buffer, [&](RepackedTensors& repacked, Transfers& transfers) {
                   const std::size_t bytes = nominal_bytes(*from);
                   repacked.restore({from->data, bytes});
                   repacked.prepare_to_write({to->data, bytes});
                   transfers.copy({to->data, bytes}, from->data);
                 });
        },
    .clear =
        [](abi::Buffer* buffer, std::uint8_t value) {
          with_access(buffer, [&](RepackedTensors& repacked, Transfers& transfers) {
            repacked.prepare_to_write(range_of(buffer));
            transfers.fill(range_of(buffer), value);
          });
        },
};

constexpr abi::BufferCalls pinned_calls{
    .free = [](abi::Buffer* buffer) { delete memory_of<PinnedMemory>(buffer); },
    .base = [](abi::Buffer* buffer) -> void* { return memory_of<PinnedMemory>(buffer)->data(); },
    .fill = [](abi::Buffer* /*buffer*/, abi::Tensor* tensor, std::uint8_t value, std::size_t offset,
               std::size_t bytes) { std::memset(tensor->data + offset, value, bytes); },
    .write = [](abi::Buffer* /*buffer*/, abi::Tensor* tensor, const void* from, std::size_t offset,
                std::size_t bytes) { std::memcpy(tensor->data + offset, from, bytes); },
    .read = [](abi::Buffer* /*buffer*/, const abi::Tensor* tensor, void* to, std::size_t offset,
               std::size_t bytes) { std::memcpy(to, tensor->data + offset, bytes); },
    .clear =
        [](abi::Buffer* buffer, std::uint8_t value) {
          std::memset(memory_of<PinnedMemory>(buffer)->data(), value, host.load()->fields(buffer).bytes);
        },
};

abi::Buffer* allocate_on_device(abi::BufferType* type, std::size_t bytes) {
  Card& card = Card::BufferType::card_of(type);
  abi::Buffer* buffer = nullptr;
  card.attempt(
      [&] { buffer = card.host.new_buffer(type, device_calls, new cuda::Memory(card.engine->gpu(), bytes), bytes); });
  return buffer;
}

abi::Buffer* allocate_pinned(abi::BufferType* type, std::size_t bytes) {
  Card& card = Card::BufferType::card_of(type);
  try {
    return card.host.new_buffer(type, pinned_calls, new PinnedMemory(card.engine->gpu(), bytes), bytes);
  } catch (const std::exception& error) {
    card.host.log(abi::Level::warn,
                  text::cat(bytes, " bytes of host memory are not pinned, so their copies are slower: ", error.what()));
    return card.host.new_cpu_buffer(bytes);
  }
}

std::size_t tensor_bytes(abi::BufferType* /*type*/, const abi::Tensor* tensor) {
  const auto shape = tensor->operation == abi::Tensor::leaf ? weights_shape_of(*tensor) : std::nullopt;
  const bool padded = shape && tensor->viewed == nullptr && block_length(shape->format) > 1;
  return std::max(nominal_bytes(*tensor), padded ? RepackedTensors::room_for(*shape) : 0);
}

Card::BufferType buffer_type(Card& card, abi::BufferTypeCalls calls) {
  host = &card.host;
  calls.alignment = [](abi::BufferType* /*type*/) { return alignment; };
  return {card.host.buffer_type(calls, &card.table), &card};
}

}  // namespace

Card::BufferType device_buffer_type(Card& card) {
  return buffer_type(card, {.name = [](abi::BufferType* type) { return Card::BufferType::card_of(type).name.c_str(); },
                            .allocate = allocate_on_device,
                            .tensor_bytes = tensor_bytes});
}

Card::BufferType pinned_buffer_type(Card& card) {
  return buffer_type(card, {.name = [](abi::BufferType* /*type*/) { return "Kiln_Host"; },
                            .allocate = allocate_pinned,
                            .is_host = [](abi::BufferType* /*type*/) { return true; }});
}

}  // namespace kiln::ggml
