#include "cuda/handles.hpp"

#include "platform/text.hpp"

namespace kiln::cuda {
namespace {

void check_range(std::size_t offset, std::size_t bytes, std::size_t size) {
  if (offset > size || bytes > size - offset) {
    throw Error(ErrorCode::invalid_argument,
                text::cat("a copy of ", bytes, " bytes at offset ", offset, " overruns a buffer of ", size));
  }
}

}  // namespace

void Release::operator()(CUstream stream) const noexcept {
  clean_up(*gpu, [&](const Driver& driver) { driver.stream_destroy(stream); });
}
void Release::operator()(CUevent event) const noexcept {
  clean_up(*gpu, [&](const Driver& driver) { driver.event_destroy(event); });
}
void Release::operator()(CUgraphExec graph) const noexcept {
  clean_up(*gpu, [&](const Driver& driver) { driver.graph_exec_destroy(graph); });
}

void Memory::Free::operator()(std::byte* memory) const noexcept {
  if (!allocation.exists(gpu->driver())) return;
  clean_up(*gpu, [&](const Driver& driver) { driver.mem_free(cuda::address(memory)); });
}

Memory::Memory(const GpuPtr& gpu, std::size_t bytes) : memory_(nullptr, Free{}), size_(bytes) {
  if (bytes == 0) return;
  const ContextScope scope(*gpu);
  const RelaxedCapture relaxed(gpu->driver());
  CUdeviceptr pointer = 0;
  if (const CUresult result = gpu->driver().mem_alloc.unchecked(&pointer, bytes); result != CUDA_SUCCESS) {
    gpu->driver().fail(result, text::cat("allocating ", bytes, " bytes on GPU ", gpu->device()));
  }
  memory_ = {reinterpret_cast<std::byte*>(pointer), {gpu, Allocation(gpu->driver(), pointer)}};
}

bool Memory::exists() const {
  const Free& owner = memory_.get_deleter();
  return memory_ && owner.allocation.exists(owner.gpu->driver());
}

void Memory::upload(std::span<const std::byte> bytes, std::size_t offset) const {
  check_range(offset, bytes.size(), size());
  if (bytes.empty()) return;
  const Gpu& gpu = *memory_.get_deleter().gpu;
  const ContextScope scope(gpu);
  gpu.driver().copy_to_device(address() + offset, bytes.data(), bytes.size());
  gpu.driver().stream_synchronize(nullptr);  // a copy from pageable memory returns once it is staged
}

void Memory::download(std::span<std::byte> bytes, std::size_t offset) const {
  check_range(offset, bytes.size(), size());
  if (bytes.empty()) return;
  const Gpu& gpu = *memory_.get_deleter().gpu;
  const ContextScope scope(gpu);
  gpu.driver().copy_to_host(bytes.data(), address() + offset, bytes.size());
}

void Memory::fill(unsigned char value) const {
  if (!memory_) return;
  const Gpu& gpu = *memory_.get_deleter().gpu;
  const ContextScope scope(gpu);
  gpu.driver().memset8(address(), value, size_);
  gpu.driver().stream_synchronize(nullptr);
}

OwnedStream::OwnedStream(const GpuPtr& gpu) : stream_(nullptr, {gpu}) {
  const ContextScope scope(*gpu);
  CUstream stream = nullptr;
  gpu->driver().stream_create(&stream, CU_STREAM_NON_BLOCKING);
  stream_.reset(stream);
}

void OwnedStream::synchronize() const {
  const Gpu& gpu = *stream_.get_deleter().gpu;
  const ContextScope scope(gpu);
  gpu.driver().stream_synchronize(get());
}

Event::Event(const GpuPtr& gpu, unsigned flags) : event_(nullptr, {gpu}) {
  const ContextScope scope(*gpu);
  CUevent event = nullptr;
  gpu->driver().event_create(&event, flags);
  event_.reset(event);
}

void Event::record(CUstream stream) const {
  const Gpu& gpu = *event_.get_deleter().gpu;
  const ContextScope scope(gpu);
  gpu.driver().event_record(get(), stream);
}

double Event::seconds_since(const Event& start) const {
  const Gpu& gpu = *event_.get_deleter().gpu;
  const ContextScope scope(gpu);
  gpu.driver().event_synchronize(get());
  float milliseconds = 0;
  gpu.driver().event_elapsed_ms(&milliseconds, start.get(), get());
  return milliseconds / 1e3;
}

Graph::Graph(const GpuPtr& gpu, CUstream stream, const std::function<void()>& work) : graph_(nullptr, {gpu}) {
  const Driver& driver = gpu->driver();
  const ContextScope scope(*gpu);
  CUgraph captured = nullptr;
  driver.stream_begin_capture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  try {
    work();
  } catch (...) {
    if (driver.stream_end_capture.unchecked(stream, &captured) == CUDA_SUCCESS)
      driver.graph_destroy.unchecked(captured);
    throw;
  }
  driver.stream_end_capture(stream, &captured);
  CUgraphExec ready = nullptr;
  const CUresult result = driver.graph_instantiate.unchecked(&ready, captured, 0);
  driver.graph_destroy.unchecked(captured);
  if (result != CUDA_SUCCESS) driver.fail(result, "instantiating a graph");
  graph_.reset(ready);
}

void Graph::launch(CUstream stream) const {
  const Gpu& gpu = *graph_.get_deleter().gpu;
  const ContextScope scope(gpu);
  gpu.driver().graph_launch(graph_.get(), stream);
}

}  // namespace kiln::cuda
