#include "ggml/gpu.hpp"

#include <array>

#include "platform/text.hpp"

namespace kiln::ggml {

Transfers& Gpu::Access::transfers() const {
  return gpu_.transfers_ ? *gpu_.transfers_ : gpu_.transfers_.emplace(gpu_.engine->gpu());
}

Gpu::Gpu(const Host& ggml, Switches settings, const Device& gpu, std::string called)
    : host(ggml),
      switches(std::move(settings)),
      device(gpu),
      engine(jit::Engine::of(gpu)),
      name(std::move(called)),
      warmer(gpu),
      repacked_(gpu) {
  std::array<char, 32> id{};
  engine->driver().device_pci_bus_id.unchecked(id.data(), id.size() - 1, engine->gpu()->device());
  if (!switches.twice) bus_id = text::lower(id.data());  // of two devices with one id, llama.cpp uses the first
}

bool Gpu::holds(const abi::Tensor& tensor) const {
  const abi::Buffer* buffer = owner_of(tensor).buffer;
  return buffer != nullptr && host.ggml.backend_buffer_get_type(buffer) == &buffer_type;
}

bool Gpu::is_persistent(const abi::Tensor& owner) const {
  return owner.operation == abi::Tensor::leaf && holds(owner) &&
         host.ggml.backend_buffer_get_usage(owner.buffer) != abi::Usage::compute;
}

bool Gpu::may_repack(const abi::Tensor& owner) const {
  const auto shape = weights_shape_of(owner);
  return shape && (owner.flags & abi::Tensor::input_flag) == 0 && repacked_.may_repack(owner.data, *shape);
}

void Gpu::give_up(const std::exception& error) const noexcept {
  if (cuda::has_shut_down(engine->driver())) return;  // the program is exiting, and only frees what it has
  host.abort(text::cat(name, " cannot go on, since ", error.what(),
                       ". ggml has no way to hear of this, and results would be wrong. Start the program again"));
}

abi::Status Gpu::report(const std::exception& error) const noexcept {
  if (!cuda::has_shut_down(engine->driver())) engine->log(LogLevel::error, error.what());
  const auto* own = dynamic_cast<const Error*>(&error);
  return own != nullptr && own->code() == ErrorCode::out_of_memory ? abi::Status::out_of_memory : abi::Status::failed;
}

std::optional<WeightsShape> weights_shape_of(const abi::Tensor& tensor) {
  const auto type = type_of(tensor);
  if (!type || !std::holds_alternative<Format>(*type) || tensor.sizes[3] != 1) return std::nullopt;
  const WeightsShape shape{std::get<Format>(*type), tensor.sizes[1], tensor.sizes[0], tensor.sizes[2]};
  return quant::is_valid(shape) ? std::optional(shape) : std::nullopt;
}

}  // namespace kiln::ggml
