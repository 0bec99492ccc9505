// Users' kernels, graphs and cuBLAS on a real GPU.
#include <gtest/gtest.h>

#include <thread>

#include "jit/engine.hpp"
#include "kiln/kiln.h"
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
      .kernel(Candidate{
          .source = R"(__global__ void run(unsigned* p) { asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(*p)); })",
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

TEST_F(RealGpu, SiblingsShareAConstantThatTheHostWrites) {
  const Kernel scale = runtime.device(0).kernel(Candidate{.source = R"(
    namespace ns { __constant__ int factor; }
    __device__ int total;
    template <int N> __global__ void scale() { total += N * ns::factor; }
    __global__ void fetch(int* p) { *p = total; })",
                                                          .entry = "scale<2>; scale<3>; fetch"});
  const int factor = 7;
  const auto scope = engine->enter();
  engine->driver().copy_to_device(cuda::address(scale.global("ns::factor").address), &factor, sizeof factor);
  const cuda::Memory total = upload<int>({0});
  scale.launch({});
  scale.sibling("scale<3>").launch({});
  scale.sibling("fetch").launch({}, total.data<int>());
  EXPECT_EQ(download<int>(total), std::vector{35});
}

TEST_F(RealGpu, ResourcesAreTheDriversFromACubinAndFromPtx) {
  const Candidate candidate{.source = R"(
    __global__ void run(int* p) {
      __shared__ int shared[1000];
      int local[100];
      for (int i = 0; i < 100; ++i) local[p[i]] = i;
      shared[threadIdx.x] = local[*p];
      __syncthreads();
      *p = shared[p[1]];
    })"};
  const auto scope = engine->enter();
  for (const Kernel& kernel : {runtime.device(0).kernel(candidate), runtime.device(0).ptx(candidate)}) {
    const Resources own = kernel.resources();
    for (const auto& [attribute, value] : {std::pair{CU_FUNC_ATTRIBUTE_NUM_REGS, own.registers},
                                           {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, own.static_shared_bytes},
                                           {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, own.local_bytes}}) {
      int drivers = 0;
      engine->driver().function_attribute(&drivers, attribute, kernel.function());
      EXPECT_EQ(value, drivers) << attribute;
    }
  }
}

TEST_F(RealGpu, ACooperativeLaunchFillsTheGpuAndNoMore) {
  const Kernel meet = runtime.device(0).kernel({.source = R"(
    __global__ void meet(unsigned* count) {
      if (threadIdx.x > 0) return;
      atomicAdd(count, 1);
      while (atomicAdd(count, 0) < gridDim.x) continue;
    })"});
  const unsigned blocks = meet.occupancy(256) * engine->profile().multiprocessors;
  const cuda::Memory count = upload<unsigned>({0});
  meet.launch_grouped({.grid = blocks, .block = 256}, {.cooperative = true}, count.data<unsigned>());
  EXPECT_EQ(download<unsigned>(count), std::vector{blocks});
  EXPECT_THROW(meet.launch_grouped({.grid = blocks + 1, .block = 256}, {.cooperative = true}, count.data<unsigned>()),
               Error);
}

TEST_F(RealGpu, AClusterHasThreeSides) {
  if (engine->profile().capability < 90) GTEST_SKIP() << "needs clusters";
  const cuda::Memory sides = upload<unsigned>({0, 0, 0});
  runtime.device(0)
      .kernel(Candidate{.source = R"(__global__ void run(unsigned* p) {
                 asm("mov.u32 %0, %%cluster_nctaid.x; mov.u32 %1, %%cluster_nctaid.y; mov.u32 %2, %%cluster_nctaid.z;"
                     : "=r"(p[0]), "=r"(p[1]), "=r"(p[2]));
               })",
                        .needs = {Feature::cluster}})
      .launch_grouped({.grid = {1, 2, 4}}, {.cluster = {1, 2, 4}}, sides.data<unsigned>());
  EXPECT_EQ(download<unsigned>(sides), (std::vector<unsigned>{1, 2, 4}));
}

TEST_F(RealGpu, ACubKernelThatWasCompiledForANamedGpuRunsWithNoCompiler) {
  const std::filesystem::path cccl = KILN_TOOLKITS_DIR "/13.0/include/cccl";
  if (!exists(cccl)) GTEST_SKIP() << "needs the toolkit that ./test installs";
  const Candidate sum{.source = R"(#include <cub/block/block_reduce.cuh>
    __global__ void sum(int* p) { if (int all = cub::BlockReduce<int, 128>().Sum(threadIdx.x); threadIdx.x == 0) *p = all; })",
                      .include_dirs = {cccl}};
  (void)runtime.target(std::to_string(engine->profile().capability)).kernel(sum);
  const Runtime deployed({.cache_dir = scratch.path(), .nvrtc = scratch / "none", .compile = false});
  const cuda::Memory total = upload<int>({0});
  deployed.device(0).kernel(sum).launch({.block = 128}, total.data<int>());
  EXPECT_EQ(download<int>(total), std::vector{127 * 128 / 2});
}

TEST_F(RealGpu, TheCInterfaceReachesGlobalsAndLaunchesCooperatively) {
  const std::string folder = scratch.path().string();
  kiln_options settings{};
  settings.cache_dir = folder.c_str();
  kiln_candidate candidate{};
  candidate.source = "__device__ int count; __global__ void run() { atomicAdd(&count, 1); }";
  kiln_runtime* own = nullptr;
  kiln_device* device = nullptr;
  kiln_kernel* kernel = nullptr;
  ASSERT_EQ(kiln_runtime_create(&settings, &own), KILN_OK);
  ASSERT_EQ(kiln_runtime_device(own, 0, &device), KILN_OK);
  ASSERT_EQ(kiln_kernel_create(device, &candidate, 1, &kernel), KILN_OK) << kiln_last_error();

  CUfunction function = nullptr;
  int32_t blocks = 0;
  void* address = nullptr;
  std::size_t bytes = 0;
  EXPECT_EQ(kiln_kernel_function(kernel, &function), KILN_OK);
  EXPECT_NE(function, nullptr);
  EXPECT_EQ(kiln_kernel_occupancy(kernel, 64, -1, &blocks), KILN_OK);
  ASSERT_EQ(kiln_kernel_global(kernel, "count", &address, &bytes), KILN_OK);
  ASSERT_EQ(bytes, sizeof(int));
  kiln_launch launch{};
  launch.grid[0] = blocks;
  launch.block[0] = 64;
  kiln_grouping grouping{};
  grouping.cooperative = true;
  EXPECT_EQ(kiln_kernel_launch_grouped(kernel, &launch, &grouping, nullptr, nullptr, 0), KILN_OK) << kiln_last_error();
  int count = 0;
  const auto scope = engine->enter();
  engine->driver().copy_to_host(&count, cuda::address(address), sizeof count);
  EXPECT_GT(blocks, 1);
  EXPECT_EQ(count, blocks * 64);
  kiln_kernel_destroy(kernel);
  kiln_device_destroy(device);
  kiln_runtime_destroy(own);
}

TEST_F(RealGpu, TheFastestCandidateIsTheOneThatWaitsLeast) {
  std::vector<Candidate> candidates;
  for (const char* cycles : {"400000", "20000", "200000"}) {
    candidates.push_back(
        {.source = "__global__ void run() { for (long long start = clock64(); clock64() - start < CYCLES;) continue; }",
         .definitions = {{"CYCLES", cycles}}});
  }
  EXPECT_EQ(
      runtime.device(0).fastest(candidates, "", nullptr, [](const Kernel& kernel) { kernel.launch({}); }).plan().index,
      1);
}

}  // namespace
}  // namespace kiln
