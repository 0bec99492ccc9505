// ggml's backend: a stream, with its graphs, copies and events.
#include "ggml/executor.hpp"
#include "ggml/tables.hpp"
#include "ops/scratch.hpp"

namespace kiln::ggml {
namespace {

constexpr std::array<std::uint8_t, 16> kind{0x6b, 0x69, 0x6c, 0x6e, 0x9d, 0x41, 0x4f, 0x27,
                                            0xb3, 0x58, 0x0e, 0xc6, 0x72, 0x1a, 0xe5, 0x94};

Executor& executor_of(const abi::Backend* backend) { return *static_cast<Executor*>(backend->context); }

/// Calls action(access, driver, stream), after the inputs that are on their way have arrived.
template <class Action>
bool on_stream(const abi::Backend* backend, const Action& action) {
  const Executor& executor = executor_of(backend);
  Card& card = executor.card();
  return card.must([&] {
    const Card::Access access(card);
    access.transfers().finish();
    action(access, card.engine->driver(), executor.stream());
  });
}

void write(abi::Backend* backend, abi::Tensor* tensor, const void* from, std::size_t offset, std::size_t bytes) {
  on_stream(backend, [&](const Card::Access& access, const cuda::Driver& driver, Stream stream) {
    access.repacked().prepare_to_write({tensor->data + offset, bytes});
    driver.copy_to_device_async(cuda::address(tensor->data + offset), from, bytes, stream);
  });
}

void read(abi::Backend* backend, const abi::Tensor* tensor, void* to, std::size_t offset, std::size_t bytes) {
  on_stream(backend, [&](const Card::Access& access, const cuda::Driver& driver, Stream stream) {
    access.repacked().restore({tensor->data + offset, bytes});
    driver.copy_to_host_async(to, cuda::address(tensor->data + offset), bytes, stream);
  });
}

/// The copy runs on the source's stream, which must not overwrite the tensor sooner. It waits for the destination's
/// earlier work, and the destination's later work waits for it.
bool copy(abi::Backend* source, abi::Backend* destination, const abi::Tensor* from, abi::Tensor* to) {
  if (source->kind != &kind || destination->kind != &kind) return false;
  const Executor& sender = executor_of(source);
  const Executor& receiver = executor_of(destination);
  if (!sender.card().holds(*from) || !receiver.card().holds(*to)) return false;
  const std::size_t bytes = sender.card().host.bytes_of(*from);
  if (bytes == 0) return true;

  CUcontext receiving_context = nullptr;
  const auto prepare = [&](const Card::Access& access, const cuda::Driver& /*driver*/, Stream stream) {
    access.repacked().prepare_to_write({to->data, bytes});
    receiving_context = access.context();
    receiver.mark().record(stream);
  };
  const auto send = [&](const Card::Access& access, const cuda::Driver& driver, Stream stream) {
    access.repacked().restore({from->data, bytes});
    driver.stream_wait_event(stream, receiver.mark().get(), 0);
    driver.copy_between_gpus_async(cuda::address(to->data), receiving_context, cuda::address(from->data),
                                   access.context(), bytes, stream);
    sender.mark().record(stream);
  };
  const auto await = [&](const Card::Access& /*access*/, const cuda::Driver& driver, Stream stream) {
    driver.stream_wait_event(stream, sender.mark().get(), 0);
  };
  return on_stream(destination, prepare) && on_stream(source, send) && on_stream(destination, await);
}

void synchronize(abi::Backend* backend) {
  const Executor& executor = executor_of(backend);
  executor.card().must([&] { executor.synchronize(); });
}

abi::Status compute(abi::Backend* backend, abi::Graph* graph) {
  Executor& executor = executor_of(backend);
  return executor.card().attempt([&] {
    if (executor.card().broken) {
      throw Error(ErrorCode::driver_failed, "nothing is computed after the error above; start the program again");
    }
    executor.run(*graph);
  });
}

}  // namespace

abi::Backend* new_backend(Card& card) {
  return new abi::Backend{
      .kind = &kind,
      .name = [](abi::Backend* backend) { return executor_of(backend).card().name.c_str(); },
      .free =
          [](abi::Backend* backend) {
            cuda::clean_up(*executor_of(backend).card().engine->gpu(), [&](const cuda::Driver& driver) {
              driver.stream_synchronize(executor_of(backend).stream());
              ops::Scratch::release(*executor_of(backend).card().engine, executor_of(backend).stream());
            });
            delete &executor_of(backend);
            delete backend;
          },
      .write = write,
      .read = read,
      .copy = copy,
      .synchronize = synchronize,
      .compute = compute,
      .record =
          [](abi::Backend* backend, abi::Event* event) {
            on_stream(backend, [&](const auto& /*access*/, const auto& /*driver*/, Stream stream) {
              event_of(event).record(stream);
            });
          },
      .wait =
          [](abi::Backend* backend, abi::Event* event) {
            on_stream(backend, [&](const auto& /*access*/, const cuda::Driver& driver, Stream stream) {
              driver.stream_wait_event(stream, event_of(event).get(), 0);
            });
          },
      .device = &card.table,
      .context = new Executor(card),
  };
}

}  // namespace kiln::ggml
