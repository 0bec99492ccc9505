#include "ggml/cpu.hpp"

#include <algorithm>
#include <cstring>

#include "ggml_abi/arena.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

using text::cat;

/// The bytes of a tensor that a node touches.
struct Window {
  const abi::Tensor* tensor;
  Range range;
};

/// Host copies of some windows. Those that overlap share one, so that a node that works in place still does.
class Mirror {
 public:
  Mirror(Gpu& gpu, Stream stream, std::vector<Window> windows) : gpu_(gpu), stream_(stream) {
    std::ranges::sort(windows, {}, [](const Window& window) { return window.range.data(); });
    for (const Window& window : windows) {
      if (window.range.empty()) continue;
      if (copies_.empty() || window.range.data() >= end_of(copies_.back().window.range)) copies_.push_back({window});
      Range& range = copies_.back().window.range;
      range = {range.data(), std::max(end_of(range), end_of(window.range))};
    }
    for (Copy& copy : copies_) download(copy);
    gpu.engine->driver().stream_synchronize(stream);
  }

  /// Where the window's tensor starts, as the host sees it.
  [[nodiscard]] std::byte* start_of(const Window& window) const {
    const std::ptrdiff_t skipped = window.range.data() - window.tensor->data;
    return reinterpret_cast<std::byte*>(reinterpret_cast<std::intptr_t>(on_host(window.range)) - skipped);
  }

  void upload(const Window& window) const {
    const auto& [tensor, range] = window;
    if (is_on_gpu(window)) {
      gpu_.engine->driver().copy_to_device_async(cuda::address(range.data()), on_host(range), range.size(), stream_);
      gpu_.engine->driver().stream_synchronize(stream_);
    } else {
      auto& owner = const_cast<abi::Tensor&>(owner_of(*tensor));
      gpu_.host.ggml.backend_tensor_set(&owner, on_host(range), range.data() - owner.data, range.size());
    }
  }

 private:
  /// The copy is as aligned as the original, up to this.
  static constexpr std::size_t alignment = 64;

  struct Copy {
    Window window;
    std::unique_ptr<std::byte[]> memory{};
    std::byte* data = nullptr;
  };

  static std::byte* end_of(Range range) { return range.data() + range.size(); }

  [[nodiscard]] bool is_on_gpu(const Window& window) const {
    return owner_of(*window.tensor).buffer == nullptr || gpu_.holds(*window.tensor);
  }

  [[nodiscard]] std::byte* on_host(Range range) const {
    const auto found = std::ranges::find_if(copies_, [&](const Copy& copy) {
      return range.data() >= copy.window.range.data() && range.data() < end_of(copy.window.range);
    });
    return found != copies_.end() ? found->data + (range.data() - found->window.range.data()) : nullptr;
  }

  void download(Copy& copy) const {
    const auto& [tensor, range] = copy.window;
    copy.memory = std::make_unique_for_overwrite<std::byte[]>(range.size() + alignment);
    copy.data = &copy.memory[(cuda::address(range.data()) - cuda::address(copy.memory.get())) % alignment];
    if (is_on_gpu(copy.window)) {
      gpu_.engine->driver().copy_to_host_async(copy.data, cuda::address(range.data()), range.size(), stream_);
    } else {
      abi::Tensor bytes = owner_of(*tensor);  // several tensors may share the copy, so it is read as a row of bytes
      bytes.type = static_cast<int>(Format::f16);
      bytes.data = range.data();
      bytes.sizes = {gpu::ceil_div<std::int64_t>(std::ssize(range), 2), 1, 1, 1};
      bytes.strides = {2, 0, 0, 0};
      gpu_.host.ggml.backend_tensor_get(&bytes, copy.data, 0, range.size());
    }
  }

  Gpu& gpu_;
  Stream stream_;
  std::vector<Copy> copies_;
};

Window whole(const Host& host, const abi::Tensor& tensor) {
  return {&tensor, {tensor.data, host.ggml.nbytes(&tensor)}};
}

/// SET_ROWS has a whole KV cache as its result, and changes only the rows from the lowest to the highest that it names.
Window written_by(Gpu& gpu, const abi::Tensor& node, Stream stream) {
  const Window all = whole(gpu.host, node);
  if (gpu.host.operation_of(node) != "SET_ROWS" || node.sizes[2] * node.sizes[3] != 1) return all;
  const Window numbers = whole(gpu.host, *node.sources[1]);
  const Mirror mirror(gpu, stream, {numbers});
  std::int64_t lowest = node.sizes[1], highest = -1;
  for (std::int64_t i = 0; i < numbers.tensor->sizes[0]; ++i) {
    const std::byte* at = mirror.start_of(numbers) + i * numbers.tensor->strides[0];
    const bool wide = numbers.tensor->type == static_cast<int>(Integer::i64);
    const std::int64_t row =
        wide ? *reinterpret_cast<const std::int64_t*>(at) : *reinterpret_cast<const std::int32_t*>(at);
    lowest = std::min(lowest, row);
    highest = std::max(highest, row);
  }
  if (lowest < 0 || highest >= node.sizes[1] || lowest > highest) return all;
  const std::size_t before = lowest * node.strides[1], after = (node.sizes[1] - 1 - highest) * node.strides[1];
  return {&node, all.range.subspan(before, all.range.size() - before - after)};
}

abi::Backend* open(const Host& host, abi::Device* cpu) {
  abi::Backend* backend = cpu != nullptr ? host.ggml.backend_dev_init(cpu, nullptr) : nullptr;
  if (backend != nullptr) return backend;
  throw Error(ErrorCode::refused, "a node needs ggml's CPU backend, which this program has not loaded");
}

}  // namespace

Cpu::Cpu(Gpu& gpu)
    : gpu_(gpu), device_(gpu.host.cpu()), backend_(open(gpu.host, device_), gpu.host.ggml.backend_free) {}

void Cpu::compute(const abi::Tensor& node, Stream stream) const {
  const abi::Functions& ggml = gpu_.host.ggml;
  const Window result = written_by(gpu_, node, stream);
  std::vector<Window> windows{result};
  for (const abi::Tensor* source : node.sources) {
    if (source == nullptr) continue;
    // A source that is the result's own memory needs no more of it than the result does.
    const Window window = whole(gpu_.host, *source);
    const bool is_result = source->data == node.data && window.range.size() == ggml.nbytes(&node);
    windows.push_back({source, is_result ? result.range : window.range});
  }
  const Mirror mirror(gpu_, stream, windows);

  const Arena arena(ggml);
  const auto twin_of = [&](const Window& window) {
    abi::Tensor* twin = &(*arena.floats({1, 1, 1, 1}) = *window.tensor);
    twin->buffer = nullptr;
    twin->sources = {};
    twin->viewed = nullptr;
    twin->data = mirror.start_of(window);
    return twin;
  };
  abi::Tensor* twin = twin_of(result);
  for (std::size_t i = 0, next = 1; i < node.sources.size(); ++i) {
    if (node.sources.at(i) != nullptr) twin->sources.at(i) = twin_of(windows[next++]);
  }
  abi::Graph* graph = arena.graph(1);
  ggml.graph_add_node(graph, twin);
  if (!ggml.backend_dev_supports_op(device_, twin) ||
      ggml.backend_graph_compute_async(backend_.get(), graph) != abi::Status::success) {
    throw Error(ErrorCode::refused, cat("neither kiln nor the CPU can compute the ", gpu_.host.operation_of(node),
                                        " of '", node.name.data(), "'"));
  }
  ggml.backend_synchronize(backend_.get());
  mirror.upload(result);
}

}  // namespace kiln::ggml
