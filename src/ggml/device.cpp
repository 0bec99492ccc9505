// ggml's device: what a GPU is, and what it computes.
#include "ggml/tables.hpp"
#include "ggml/translate.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

/// From here on, sending weights that the host holds to the GPU is faster than multiplying where they are.
constexpr std::int64_t least_tokens_to_upload = 32;

Card& card_of(const abi::Device* device) { return *static_cast<Card*>(device->context); }

/// A tensor has no address yet when ggml asks about it, so this goes by its shape, and needs no lock.
class Expectation : public Residence {
 public:
  explicit Expectation(const Card& card) : card_(card) {}
  [[nodiscard]] bool is_lasting(const abi::Tensor& owner) const override { return card_.is_lasting(owner); }
  [[nodiscard]] bool may_repack(const abi::Tensor& owner) const override {
    const auto shape = weights_shape_of(owner);
    return shape && RepackedTensors::fits(*shape);
  }

 private:
  const Card& card_;
};

bool computes(Card& card, const abi::Tensor& node) {
  const Verdict verdict = judge(card.host, Expectation(card), node);
  if (!verdict.objection.empty()) {
    card.log_once(abi::Level::info, text::cat("left to another backend: ", verdict.objection));
    return false;
  }
  for (const Step& step : verdict.steps) {
    for (const Need& need : needs_of(step)) {
      const std::string obstacle = card.warmer.request(need);
      if (obstacle.empty()) continue;
      card.log_once(abi::Level::warn,
                    text::cat("left to another backend: ", card.host.operation_of(node), ", since ", obstacle));
      return false;
    }
  }
  return true;
}

bool supports(abi::Device* device, const abi::Tensor* node) {
  Card& card = card_of(device);
  bool supported = false;
  card.attempt([&] { supported = computes(card, *node); });
  return supported;
}

bool worth_uploading(abi::Device* device, const abi::Tensor* node) {
  const std::string_view operation = card_of(device).host.operation_of(*node);
  if (operation == "GET_ROWS") return false;
  const auto [columns, rows, matrices, batches] = node->sizes;
  const bool by_slot = operation == "MUL_MAT_ID" || operation == "ROPE";
  return (by_slot ? matrices : rows * matrices * batches) >= least_tokens_to_upload;
}

void memory(abi::Device* device, std::size_t* free, std::size_t* total) {
  Card& card = card_of(device);
  *free = *total = 0;
  card.attempt([&] {
    const auto scope = card.engine->enter();
    card.engine->driver().mem_info(free, total);
  });
}

const char* description(abi::Device* device) { return card_of(device).device.profile().name.c_str(); }

void properties(abi::Device* device, abi::Properties* out) {
  const Card& card = card_of(device);
  *out = {.name = card.name.c_str(),
          .description = description(device),
          .free_bytes = 0,
          .total_bytes = 0,
          .kind = abi::Properties::gpu,
          .bus_id = card.bus_id.empty() ? nullptr : card.bus_id.c_str(),
          .asynchronous = true,
          .host_buffers = true,
          .wraps_host_memory = false,
          .events = true,
          .loads_mapped_files = true};
  memory(device, &out->free_bytes, &out->total_bytes);
}

abi::Backend* open(abi::Device* device, const char* /*parameters*/) {
  abi::Backend* backend = nullptr;
  card_of(device).attempt([&] { backend = new_backend(card_of(device)); });
  return backend;
}

abi::Event* new_event(abi::Device* device) {
  Card& card = card_of(device);
  abi::Event* event = nullptr;
  card.attempt([&] { event = new abi::Event{device, new cuda::Event(card.engine->gpu(), CU_EVENT_DISABLE_TIMING)}; });
  return event;
}

void synchronize_event(abi::Device* device, abi::Event* event) {
  Card& card = card_of(device);
  card.must([&] {
    const auto scope = card.engine->enter();
    card.engine->driver().event_synchronize(event_of(event).get());
  });
}

}  // namespace

abi::Device device_table(Card& card, abi::Registry* registry) {
  return {
      .name = [](abi::Device* device) { return card_of(device).name.c_str(); },
      .description = description,
      .memory = memory,
      .kind = [](abi::Device* /*device*/) { return abi::Properties::gpu; },
      .properties = properties,
      .open = open,
      .buffer_type = [](abi::Device* device) { return &card_of(device).buffer_type.table; },
      .host_buffer_type = [](abi::Device* device) { return &card_of(device).host_buffer_type->table; },
      .supports = supports,
      .reaches = [](abi::Device* device, abi::BufferType* type) { return type == &card_of(device).buffer_type.table; },
      .worth_uploading = worth_uploading,
      .new_event = new_event,
      .free_event =
          [](abi::Device* /*device*/, abi::Event* event) {
            delete &event_of(event);
            delete event;
          },
      .synchronize_event = synchronize_event,
      .registry = registry,
      .context = &card,
  };
}

}  // namespace kiln::ggml
