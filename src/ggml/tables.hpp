// The tables of calls through which ggml uses kiln. No exception leaves one of those calls.
#pragma once

#include "ggml/card.hpp"

namespace kiln::ggml {

[[nodiscard]] abi::Device device_table(Card& card, abi::Registry* registry);
[[nodiscard]] abi::BufferType device_buffer_type(Card& card);
[[nodiscard]] abi::BufferType pinned_buffer_type(Card& card);

/// ggml frees it through its table.
[[nodiscard]] abi::Backend* new_backend(Card& card);

[[nodiscard]] inline Card& card_of(const abi::Device* device) { return *static_cast<Card*>(device->context); }
[[nodiscard]] inline Card& card_of(const abi::BufferType* type) { return *static_cast<Card*>(type->context); }

[[nodiscard]] inline const cuda::Event& event_of(const abi::Event* event) {
  return *static_cast<const cuda::Event*>(event->context);
}

}  // namespace kiln::ggml
