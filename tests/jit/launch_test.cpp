// Loading and launching, against the fake driver.
#include "jit/fixture.hpp"

namespace kiln::test {
namespace {

using Launching = FakeMachine;
const Candidate kPlain{.source = kEmptyKernel};

TEST_F(Launching, WithoutAWorkingDriverThereAreNoDevicesAndANamedError) {
  const auto error_of_device = [&](ErrorCode code) {
    const Runtime runtime = start();
    EXPECT_EQ(runtime.device_count(), 0);
    return error_of(code, [&] { (void)runtime.device(0); });
  };
  EXPECT_THAT(error_of_device(ErrorCode::no_driver), HasSubstr("no NVIDIA driver"));
  plug_in({kH100}).init_result = CUDA_ERROR_STUB_LIBRARY;
  EXPECT_THAT(error_of_device(ErrorCode::no_driver), HasSubstr("CUDA_ERROR_STUB_LIBRARY"));
  plug_in({kH100}).init_result = CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
  EXPECT_THAT(error_of_device(ErrorCode::no_driver), HasSubstr("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"));
  plug_in({});
  EXPECT_THAT(error_of_device(ErrorCode::no_device), HasSubstr("CUDA_ERROR_NO_DEVICE"));
}

TEST_F(Launching, ADeviceThatIsNotThereIsAnError) {
  plug_in({kH100});
  for (const int index : {-1, 1}) {
    EXPECT_THAT(error_of(ErrorCode::no_device, [&] { (void)start().device(index); }), HasSubstr("the driver sees 1"));
  }
  const Kernel for_profile = start().target("sm_90").kernel(kPlain);
  EXPECT_THAT(error_of(ErrorCode::no_device, [&] { for_profile.launch({}); }), HasSubstr("profile"));
}

TEST_F(Launching, OutOfMemoryAndAFailedLaunchHaveNames) {
  auto& machine = plug_in({kH100});
  const Device device = start().device(0);
  EXPECT_THAT(
      error_of(ErrorCode::out_of_memory, [&] { const cuda::Memory memory(jit::Engine::of(device)->gpu(), 1 << 30); }),
      AllOf(HasSubstr("1073741824 bytes"), HasSubstr("CUDA_ERROR_OUT_OF_MEMORY")));
  const Kernel kernel = device.kernel({.source = kEmptyKernel, .entry = "run"});
  EXPECT_THAT(error_of(ErrorCode::launch_failed, [&] { kernel.launch({.block = 2048}); }), HasSubstr("block 2048x1x1"));
  machine.launch_result = CUDA_ERROR_ILLEGAL_ADDRESS;
  EXPECT_THAT(error_of(ErrorCode::launch_failed, [&] { kernel.launch({}); }),
              AllOf(HasSubstr("run"), HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS")));
}

TEST_F(Launching, ArgumentsMustMatchTheKernelsOnAnyDriverAndFromTheCache) {
  struct Triple {
    double values[3];
  };
  const Candidate candidate{.source =
                                "struct Triple { double v[3]; }; __global__ void run(float*, int, Triple, char) {}"};
  install({"11.8"});
  const auto& machine = plug_in({kK40}, 11040);
  for (const bool cached : {false, true}) {
    const Kernel kernel = start().device(0).kernel(candidate);
    ASSERT_EQ(kernel.from_cache(), cached);
    kernel.launch({}, nullptr, 1, Triple{}, 'c');
    EXPECT_THAT(
        error_of(ErrorCode::invalid_argument, [&] { kernel.launch({}, nullptr, std::int64_t{1}, Triple{}, 'c'); }),
        HasSubstr("takes 4 arguments of 8, 4, 24, 1 bytes, but was given 4 arguments of 8, 8, 24, 1 bytes"));
    error_of(ErrorCode::invalid_argument, [&] { kernel.launch({}, nullptr); });
  }
  EXPECT_EQ(machine.launches.size(), 2);
}

TEST_F(Launching, OptsInToLargeSharedMemoryUpToWhatWasDeclared) {
  const auto& machine = plug_in({kH100});
  const Kernel kernel = start().device(0).kernel({.source = kEmptyKernel, .shared_bytes = 200 << 10});
  kernel.launch({});
  kernel.launch({.shared_bytes = 64});
  EXPECT_EQ(machine.launches.at(0).shared_bytes, 200 << 10);
  EXPECT_EQ(machine.launches.at(1).shared_bytes, 64);
  error_of(ErrorCode::invalid_argument, [&] { kernel.launch({.shared_bytes = 201 << 10}); });
}

TEST_F(Launching, StaticSharedMemoryCountsAgainstSmpbo) {
  const auto& machine = plug_in({kRtx3090});
  const std::string source = "__global__ void run(int* p) { __shared__ int s[8192]; s[*p] = 1; *p = s[p[1]]; }";
  const Device device = start().device(0);
  device.kernel({.source = source, .shared_bytes = 32 << 10}).launch({}, nullptr);
  EXPECT_THAT(error_of(ErrorCode::refused, [&] { (void)device.kernel({.source = source, .shared_bytes = 80 << 10}); }),
              HasSubstr("32768 bytes of static"));
  EXPECT_EQ(machine.modules, 1);
}

TEST_F(Launching, ClustersNeedATargetThatHasThem) {
  const auto& machine = plug_in({kH100, kRtx3090});
  const Runtime runtime = start();
  runtime.device(0).kernel(kPlain).launch({.grid = 4, .cluster = 2});
  EXPECT_EQ(machine.launches.at(0).cluster, 2);
  error_of(ErrorCode::invalid_argument, [&] { runtime.device(1).kernel(kPlain).launch({.grid = 4, .cluster = 2}); });
}

TEST_F(Launching, ASourceWithSeveralKernelsCompilesButNeedsAnEntryToLaunch) {
  plug_in({kH100});
  const Kernel kernel = start().device(0).kernel({.source = "__global__ void a() {} __global__ void b() {}"});
  EXPECT_THAT(error_of(ErrorCode::invalid_argument, [&] { kernel.launch({}); }), HasSubstr("entry"));
}

TEST_F(Launching, UsesTheCallersContextAndLeavesItCurrent) {
  const auto& machine = plug_in({kH100, kRtx3090});
  const platform::Library driver(driver_file);
  const auto create = driver.function<CUresult(CUcontext*, unsigned, CUdevice)>("cuCtxCreate_v2");
  const auto destroy = driver.function<CUresult(CUcontext)>("cuCtxDestroy_v2");
  CUcontext own = nullptr;
  create(&own, 0, 0);

  const Runtime runtime = start();
  const Kernel kernel = runtime.device(0).kernel(kPlain);
  kernel.launch({});
  EXPECT_EQ(machine.launches.back().context, own);
  EXPECT_EQ(machine.primary_contexts, 0);

  runtime.device(1).kernel(kPlain).launch({});
  EXPECT_EQ(machine.launches.back().device, 1);
  CUcontext current = nullptr;
  driver.function<CUresult(CUcontext*)>("cuCtxGetCurrent")(&current);
  EXPECT_EQ(current, own);

  destroy(own);
  create(&own, 0, 0);  // at the same address
  EXPECT_NO_THROW(kernel.launch({}));
  destroy(own);
  EXPECT_NO_THROW(kernel.launch({}));
}

TEST_F(Launching, AKernelOutlivesItsRuntimeAndThenAllIsReleased) {
  struct WithMemory {
    explicit WithMemory(jit::Engine& engine)
        : memory(engine.gpu(), 4096), choice(engine.select(jit::ladder_of({kPlain}))) {}
    cuda::Memory memory;
    jit::Choice choice;
  };
  const auto& machine = plug_in({kH100});
  std::optional<Kernel> kernel;
  {
    const Runtime runtime = start();
    auto& extension = jit::Engine::of(runtime.device(0))->extension<WithMemory>();
    EXPECT_EQ(&extension, &jit::Engine::of(runtime.device(0))->extension<WithMemory>());
    kernel = runtime.device(0).kernel(kPlain);
  }
  EXPECT_EQ(machine.gpus[0].memory, kH100.memory);
  kernel->launch({});
  EXPECT_EQ(machine.loads, 1);
  kernel.reset();
  EXPECT_EQ(machine.modules, 0);
  EXPECT_EQ(machine.primary_contexts, 0);
}

TEST_F(Launching, FirstUseDoesNotBreakACapture) {
  auto& machine = plug_in({kH100});
  machine.capturing = true;
  {
    const Device device = start().device(0);
    const cuda::Memory memory(jit::Engine::of(device)->gpu(), 4096);
    device.kernel(kPlain).launch({});
  }
  EXPECT_FALSE(machine.capture_broken);
}

}  // namespace
}  // namespace kiln::test
