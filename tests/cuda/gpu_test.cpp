// Users' kernels, graphs and cuBLAS on a real GPU.
#include <gtest/gtest.h>

#include <thread>

#include "jit/engine.hpp"
#include "kiln/kiln.hpp"
#include "platform/scratch.hpp"

namespace kiln {
namespace {

class RealGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    if (runtime.device_count() == 0) GTEST_SKIP() << "there is no GPU";
    engine = jit::Engine::of(runtime.device(0));
  }

  template <class T>
  cuda::Memory upload(const std::vector<T>& values) {
    cuda::Memory memory(engine->gpu(), values.size() * sizeof(T));
    memory.upload(std::as_bytes(std::span(values)));
    return memory;
  }

  template <class T>
  std::vector<T> download(const cuda::Memory& memory) {
    std::vector<T> values(memory.size() / sizeof(T));
    memory.download(std::as_writable_bytes(std::span(values)));
    return values;
  }

  platform::test::Scratch scratch;
  Options options{.cache_dir = scratch.path()};
  Runtime runtime{options};
  std::shared_ptr<jit::Engine> engine;
};

const Candidate kAdd{.source = "template <class T> __global__ void add(T* p, T n) { atomicAdd(p + threadIdx.x, n); }",
                     .entry = "add<int>"};

TEST_F(RealGpu, RunsAKernelCompiledAndThenFromTheCache) {
  const cuda::Memory sums = upload<int>({1, 2});
  for (const bool cached : {false, true}) {
    const Kernel add = Runtime(options).device(0).kernel(kAdd);
    EXPECT_EQ(add.from_cache(), cached);
    add.launch({.block = 2}, sums.data<int>(), 10);
  }
  EXPECT_EQ(download<int>(sums), (std::vector{21, 22}));
}

TEST_F(RealGpu, AKernelGetsAllTheSharedMemoryThatTheGateAllows) {
  const int words = engine->profile().smpbo / 4;
  const cuda::Memory out = upload<int>({0});
  runtime.device(0)
      .kernel({.source = R"(__global__ void run(int* out) {
                                         extern __shared__ volatile int s[];
                                         for (int i = 0; i < KILN_SHARED_BYTES / 4; ++i) s[i] = i;
                                         *out = s[KILN_SHARED_BYTES / 4 - 1]; })",
               .shared_bytes = 4 * words})
      .launch({}, out.data<int>());
  EXPECT_EQ(download<int>(out)[0], words - 1);
}

TEST_F(RealGpu, FirstUseWorksInsideACapture) {
  const cuda::Memory sum = upload<int>({0});
  const cuda::OwnedStream stream(engine->gpu());
  const cuda::Graph graph(engine->gpu(), stream.get(), [&] {
    const cuda::Memory allocated_meanwhile(engine->gpu(), 1024);
    runtime.device(0).kernel(kAdd).launch({.stream = stream.get()}, sum.data<int>(), 7);
  });
  for (int i = 0; i < 3; ++i) graph.launch(stream.get());
  stream.synchronize();
  EXPECT_EQ(download<int>(sum)[0], 21);
}

TEST_F(RealGpu, ThreadsWithNoContextOfTheirOwnCanLaunch) {
  const cuda::Memory sum = upload<int>({0});
  {
    std::array<std::jthread, 8> threads;
    for (auto& thread : threads)
      thread = std::jthread([&] { runtime.device(0).kernel(kAdd).launch({}, sum.data<int>(), 1); });
  }
  EXPECT_EQ(download<int>(sum)[0], 8);
}

TEST_F(RealGpu, StandsInForEachOlderGpu) {
  const cuda::Memory sum = upload<int>({0});
  int launches = 0;
  for (const Profile& older : parse_targets("35,61,70,75,80,89")) {
    if (older.capability > engine->profile().capability) continue;
    options.target = older.name;
    Runtime(options).device(0).kernel(kAdd).launch({}, sum.data<int>(), 1);
    ++launches;
  }
  EXPECT_EQ(download<int>(sum)[0], launches);
}

TEST_F(RealGpu, APdlChainWithASlowProducerKeepsItsOrder) {
  const Kernel step = runtime.device(0).kernel({.source = R"(#include <kiln/pdl.cuh>
    __global__ void step(int* value, const int* constant) {
      kiln::allow_next_kernel();
      const int increment = kiln::load_constant(constant);
      kiln::wait_for_previous_kernel();
      const int before = *static_cast<volatile int*>(value);
      for (const long long start = clock64(); clock64() - start < 20000;) {}
      *static_cast<volatile int*>(value) = before + increment;
    })",
                                                .pdl = true});
  const cuda::Memory value = upload<int>({0});
  const cuda::Memory constant = upload<int>({3});
  const cuda::OwnedStream stream(engine->gpu());
  const auto chain = [&] {
    for (int i = 0; i < 500; ++i) step.launch({.stream = stream.get()}, value.data<int>(), constant.data<int>());
  };
  chain();
  const cuda::Graph graph(engine->gpu(), stream.get(), chain);
  graph.launch(stream.get());
  stream.synchronize();
  EXPECT_EQ(download<int>(value)[0], 3000);
}

TEST_F(RealGpu, LaunchesClusters) {
  if (engine->profile().capability < 90) GTEST_SKIP() << "this GPU has no clusters";
  const cuda::Memory size = upload<unsigned>({0});
  runtime.device(0)
      .kernel({.source = R"(__global__ void run(unsigned* p) { asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(*p)); })",
               .needs = {Feature::cluster}})
      .launch({.grid = 8, .cluster = 4}, size.data<unsigned>());
  EXPECT_EQ(download<unsigned>(size)[0], 4);
}

TEST_F(RealGpu, RunningOutOfMemoryIsAnErrorThatLeavesTheGpuUsable) {
  try {
    const cuda::Memory too_much(engine->gpu(), std::size_t{1} << 44);
    FAIL() << "16 TiB were allocated";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::out_of_memory);
  }
  EXPECT_EQ(download<int>(upload<int>({5}))[0], 5);
}

TEST_F(RealGpu, CublasSumsInF32EvenWhenFirstUsedInsideACapture) {
  if (const Diagnosis found = diagnose(runtime); found.gpus[0].cublas.empty())
    GTEST_SKIP() << found.gpus[0].cublas_problem;
  constexpr std::int64_t rows = 3;
  constexpr std::int64_t columns = 4096;
  constexpr std::uint16_t one = 0x3c00;
  constexpr std::uint16_t thirty_two = 0x5000;
  std::vector<std::uint16_t> weights(rows * columns, one);
  std::fill_n(weights.begin() + columns, columns / 2, 0);
  std::vector<std::uint16_t> activations(2 * columns, thirty_two);
  std::fill_n(activations.begin() + columns, columns, one);
  const cuda::Memory w = upload(weights);
  const cuda::Memory x = upload(activations);
  const cuda::Memory y = upload(std::vector<float>(8, -1));
  const cuda::OwnedStream stream(engine->gpu());
  const cuda::Graph graph(engine->gpu(), stream.get(), [&] {
    engine->blas().gemm({.y = y.data(),
                         .w = w.data(),
                         .x = x.data(),
                         .rows = rows,
                         .columns = columns,
                         .tokens = 2,
                         .y_stride = 4,
                         .stream = stream.get()});
  });
  graph.launch(stream.get());
  stream.synchronize();
  EXPECT_EQ(download<float>(y), (std::vector<float>{131072, 65536, 131072, -1, 4096, 2048, 4096, -1}));
}

TEST_F(RealGpu, CublasTakesF32Operands) {
  if (const Diagnosis found = diagnose(runtime); found.gpus[0].cublas.empty())
    GTEST_SKIP() << found.gpus[0].cublas_problem;
  const cuda::Memory w = upload<float>({1, 2, 3, 4});
  const cuda::Memory x = upload<float>({10, 100001});
  const cuda::Memory y = upload<float>({1, 1});
  engine->blas().gemm({.y = y.data(),
                       .w = w.data(),
                       .x = x.data(),
                       .rows = 2,
                       .columns = 2,
                       .tokens = 1,
                       .input = cuda::Gemm::Type::f32,
                       .beta = 1});
  EXPECT_EQ(download<float>(y), (std::vector<float>{200013, 400035}));
}

}  // namespace
}  // namespace kiln
