// ggml's backend: a stream, with its graphs, copies and events.
#include <utility>

#include "ggml/runner.hpp"
#include "ggml/tables.hpp"

namespace kiln::ggml {
namespace {

// ggml takes it by a pointer that is not const.
abi::Guid guid{0x6b, 0x69, 0x6c, 0x6e, 0x9d, 0x41, 0x4f, 0x27, 0xb3, 0x58, 0x0e, 0xc6, 0x72, 0x1a, 0xe5, 0x94};

Runner& runner_of(const abi::Backend* backend) { return *static_cast<Runner*>(backend->context); }

/// Calls action(access, driver, stream), after the inputs that are on their way have arrived.
template <class Action>
void on_stream(const abi::Backend* backend, const Action& action) {
  Runner& runner = runner_of(backend);
  Gpu& gpu = runner.gpu();
  gpu.must([&] {
    const Gpu::Access access(gpu);
    access.transfers().finish();
    action(access, gpu.engine->driver(), runner.stream());
  });
}

void write(abi::Backend* backend, abi::Tensor* tensor, const void* from, std::size_t offset, std::size_t bytes) {
  Runner& runner = runner_of(backend);
  runner.gpu().must([&] {
    const Gpu::Access access(runner.gpu());
    const Range to{tensor->data + offset, bytes};
    access.transfers().finish();
    access.repacked().prepare_to_write(to);
    // Only weights are read after the call: with ggml-cuda, a caller may reuse memory that is not pinned at once.
    const Type type = type_of(*tensor).value_or(Format::f32);
    const bool are_experts = std::holds_alternative<Format>(type) && type != Type(Format::f32) &&
                             tensor->sizes[2] > 1 && (tensor->flags & abi::Tensor::input_flag) == 0 &&
                             std::cmp_greater_equal(bytes, tensor->strides[2]);
    are_experts ? runner.upload_experts(to, from) : access.transfers().uploader().upload(to, from, runner.stream());
  });
}

void read(abi::Backend* backend, const abi::Tensor* tensor, void* to, std::size_t offset, std::size_t bytes) {
  on_stream(backend, [&](const Gpu::Access& access, const cuda::Driver& driver, Stream stream) {
    access.repacked().restore({tensor->data + offset, bytes});
    driver.copy_to_host_async(to, cuda::address(tensor->data + offset), bytes, stream);
  });
}

/// The copy runs on the source's stream, which must not overwrite the tensor sooner. It waits for the destination's
/// earlier work, and the destination's later work waits for it.
bool copy(abi::Backend* source, abi::Backend* destination, const abi::Tensor* from, abi::Tensor* to) {
  const Runner& receiver = runner_of(destination);
  const abi::Functions& ggml = receiver.gpu().host.ggml;
  if (ggml.backend_guid(source) != &guid) return false;
  const Runner& sender = runner_of(source);
  if (!sender.gpu().holds(*from) || !receiver.gpu().holds(*to)) return false;
  const std::size_t bytes = ggml.nbytes(from);
  if (bytes == 0) return true;

  CUcontext receiving_context = nullptr;
  const auto prepare = [&](const Gpu::Access& access, const cuda::Driver& /*driver*/, Stream stream) {
    access.repacked().prepare_to_write({to->data, bytes});
    receiving_context = access.context();
    receiver.mark().record(stream);
  };
  const auto send = [&](const Gpu::Access& access, const cuda::Driver& driver, Stream stream) {
    access.repacked().restore({from->data, bytes});
    driver.stream_wait_event(stream, receiver.mark().get(), 0);
    driver.copy_between_gpus_async(cuda::address(to->data), receiving_context, cuda::address(from->data),
                                   access.context(), bytes, stream);
    sender.mark().record(stream);
  };
  const auto await = [&](const Gpu::Access& /*access*/, const cuda::Driver& driver, Stream stream) {
    driver.stream_wait_event(stream, sender.mark().get(), 0);
  };
  on_stream(destination, prepare);
  on_stream(source, send);
  on_stream(destination, await);
  return true;
}

/// A kernel's fault shows here.
void synchronize(abi::Backend* backend) {
  Runner& runner = runner_of(backend);
  runner.gpu().must([&] { runner.synchronize(); });
}

abi::Status compute(abi::Backend* backend, abi::Graph* graph) {
  Runner& runner = runner_of(backend);
  return runner.gpu().attempt([&] { runner.run(*graph); });
}

void record(abi::Backend* backend, abi::Event* event) {
  on_stream(backend, [&](const Gpu::Access& /*access*/, const cuda::Driver& /*driver*/, Stream stream) {
    event_of(event).record(stream);
  });
}

void wait(abi::Backend* backend, abi::Event* event) {
  on_stream(backend, [&](const Gpu::Access& /*access*/, const cuda::Driver& driver, Stream stream) {
    driver.stream_wait_event(stream, event_of(event).get(), 0);
  });
}

}  // namespace

abi::Backend* new_backend(Gpu& gpu) {
  const abi::BackendLayout& layout = gpu.host.layout.backend;
  abi::Table table;
  table.set(layout.guid, &guid);
  table.set(layout.name, [](abi::Backend* backend) { return runner_of(backend).gpu().name.c_str(); });
  table.set(layout.free, [](abi::Backend* backend) {
    delete &runner_of(backend);
    delete backend;
  });
  table.set(layout.write, write);
  table.set(layout.read, read);
  table.set(layout.copy, copy);
  table.set(layout.synchronize, synchronize);
  table.set(layout.compute, compute);
  table.set(layout.record, record);
  table.set(layout.wait, wait);
  table.set(layout.device, &gpu.table);
  return new abi::Backend{table, new Runner(gpu)};
}

}  // namespace kiln::ggml
