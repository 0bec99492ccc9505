// Scratch memory among contexts that end and streams that come and go, on the fake driver.
#include "ops/scratch.hpp"

#include "jit/fixture.hpp"

namespace kiln::test {
namespace {

using ops::ScratchPool;

constexpr std::size_t kMemory = std::size_t{4} << 30;

class ScratchMemory : public FakeMachine {
 protected:
  Device open(int driver_version = 13000) {
    machine = &plug_in({{"NVIDIA H100", 90, 227, kMemory, 132}}, driver_version);
    return start().device(0);
  }

  static Stream stream(std::uintptr_t number) { return reinterpret_cast<Stream>(0x1000 + 16 * number); }

  static void* mailboxes(const Device& gpu, Stream on) {
    jit::Engine& engine = *jit::Engine::of(gpu);
    const auto scope = engine.enter();
    return ops::Scratch(engine, on).mailboxes();
  }

  [[nodiscard]] std::size_t sets_taken() const {
    return (kMemory - machine->gpus[0].memory) / ops::Scratch::mailbox_bytes;
  }

  void reset_context() const {
    platform::Library(driver_file).function<CUresult(CUdevice)>("cuDevicePrimaryCtxReset_v2")(0);
  }

  fake::Machine* machine = nullptr;
};

TEST_F(ScratchMemory, OfAContextThatHasEndedIsNeitherUsedNorFreed) {
  for (const int driver_version : {13000, 11040}) {
    std::optional gpu = open(driver_version);
    const cuda::GpuPtr device = jit::Engine::of(*gpu)->gpu();
    void* const before = mailboxes(*gpu, nullptr);
    reset_context();

    std::vector<cuda::Memory> callers;
    std::vector<void*> addresses;
    addresses.reserve(4);
    while (addresses.size() < 4) addresses.push_back(callers.emplace_back(device, 64).data());
    ASSERT_THAT(addresses, testing::Contains(before));
    EXPECT_THAT(addresses, Not(testing::Contains(mailboxes(*gpu, nullptr))));
    gpu.reset();
    EXPECT_TRUE(std::ranges::all_of(callers, &cuda::Memory::exists)) << driver_version;
  }
}

TEST_F(ScratchMemory, WeightsOfAContextThatHasEndedAreRefused) {
  const Device gpu = open();
  std::vector<std::byte> bytes(8 * row_bytes(Format::q8_0, 64));
  const Weights weights(gpu, {Format::q8_0, 8, 64}, bytes);
  reset_context();
  auto* const memory = reinterpret_cast<float*>(0x10000);
  const auto multiply = [&] { matmul(weights, {.y = memory, .x = memory + 64}); };
  EXPECT_THAT(error_of(ErrorCode::invalid_argument, multiply), HasSubstr("make them again"));
  EXPECT_THAT(error_of(ErrorCode::invalid_argument, [&] { weights.download(bytes); }), HasSubstr("context"));
}

TEST_F(ScratchMemory, IsBoundedHoweverManyStreamsComeAndCanBeGivenBack) {
  const Device gpu = open();
  for (int i = 0; i < 100; ++i) mailboxes(gpu, stream(i));
  EXPECT_EQ(sets_taken(), ScratchPool::most_shared_sets);
  for (int i = 0; i < 100 * ScratchPool::uses_to_keep; ++i) mailboxes(gpu, stream(i / ScratchPool::uses_to_keep));
  EXPECT_EQ(sets_taken(), ScratchPool::most_shared_sets + ScratchPool::most_kept_sets);
  gpu.release_scratch();
  EXPECT_EQ(machine->gpus[0].memory, kMemory);
}

TEST_F(ScratchMemory, IsSharedBehindEventsUntilABusyStreamKeepsIt) {
  const Device gpu = open();
  void* const first = mailboxes(gpu, stream(0));
  EXPECT_THAT(machine->orderings, ElementsAre("wait", "record"));
  for (int i = 0; i < ScratchPool::uses_to_keep; ++i) mailboxes(gpu, stream(0));
  machine->orderings.clear();
  EXPECT_EQ(mailboxes(gpu, stream(0)), first);
  mailboxes(gpu, nullptr);
  EXPECT_THAT(machine->orderings, IsEmpty());
  for (int i = 1; i < 20; ++i) EXPECT_NE(mailboxes(gpu, stream(i)), first);
}

TEST_F(ScratchMemory, OfACapturedGraphStaysUntilItsStreamIsNamed) {
  const Device gpu = open();
  machine->captured_stream = stream(0);
  void* const captured = mailboxes(gpu, stream(0));
  machine->captured_stream = nullptr;
  EXPECT_THAT(machine->orderings, IsEmpty());
  for (int i = 1; i < 20; ++i) EXPECT_NE(mailboxes(gpu, stream(i)), captured);
  gpu.release_scratch();
  EXPECT_EQ(sets_taken(), 1);
  gpu.release_scratch(stream(0));
  EXPECT_EQ(sets_taken(), 0);
}

TEST_F(ScratchMemory, BlocksThatWaitForEachOtherFitInAStreamsShareOfTheGpu) {
  const Device gpu = open();
  machine->green_stream = stream(1);
  machine->green_multiprocessors = 8;
  const WeightsShape shape{Format::q4_k, 1024, 4096};
  const Weights weights(gpu, shape, std::vector<std::byte>(shape.rows * row_bytes(shape.format, shape.columns)));
  const auto blocks_on = [&](Stream on) {
    auto* const memory = reinterpret_cast<float*>(0x10000);
    matmul(weights, {.y = memory, .x = memory + (1 << 20), .tokens = 16, .stream = on});
    return machine->launches.back().blocks;
  };
  EXPECT_GT(blocks_on(stream(0)), 8);
  EXPECT_LE(blocks_on(stream(1)), 8);
}

}  // namespace
}  // namespace kiln::test
