// Products and attention on a real GPU, in what a host may do with contexts and streams.
#include <gmock/gmock.h>

#include <thread>

#include "kiln/attention.hpp"
#include "measure/random.hpp"
#include "ops/matmul_case.hpp"
#include "ops/scratch.hpp"
#include "ops/share.hpp"

namespace kiln::test {
namespace {

using measure::Array;

#define DRIVER(symbol) platform::Library("libcuda.so.1").function<decltype(symbol)>(#symbol)

class HostsContext : public MatmulOnGpu {
 protected:
  [[nodiscard]] std::shared_ptr<jit::Engine> engine() const { return jit::Engine::of(runtime_.device(0)); }

  /// With operands of all ones, on any stream. Each result must be the number of columns.
  void expect_sums_of_ones(Stream stream, int tokens) {
    constexpr int rows = 1024, columns = 4096;
    const std::vector<std::uint16_t> ones(std::size_t{rows} * columns, measure::to_f16(1));
    const Weights weights(gpu_->device(), {Format::f16, rows, columns}, std::as_bytes(std::span(ones)));
    const Array<float> x(*gpu_, std::vector<float>(std::size_t{columns} * tokens, 1));
    const Array<float> y(*gpu_, std::size_t{rows} * tokens);
    gpu_->synchronize();
    matmul(weights, {.y = y.data(), .x = x.data(), .tokens = tokens, .stream = stream});
    const auto scope = engine()->enter();
    engine()->driver().stream_synchronize(stream);
    EXPECT_THAT(y.download(), testing::Each(columns));
  }

  /// Every value is 1, and so is every result.
  void expect_attention_to_ones(int queries) {
    const AttentionShape shape{.queries = queries, .keys = 8192, .heads = 8, .kv_heads = 2, .head_size = 128};
    const Array<std::uint16_t> kv(*gpu_, std::vector(std::size_t{8192} * 2 * 128, measure::to_f16(1)));
    const Array<float> q(*gpu_, measure::random_activations(std::int64_t{queries} * 8 * 128, 1));
    const Array<float> y(*gpu_, q.size());
    attention(gpu_->device(),
              {.shape = shape, .y = y.data(), .q = q.data(), .k = kv.data(), .v = kv.data(), .stream = gpu_->stream()});
    EXPECT_THAT(y.download(), testing::Each(testing::FloatNear(1, 1e-3F)));
  }
};

TEST_F(HostsContext, MayBeMadeAnewUnderOneRuntime) {
  const MatmulCase product{.shape = {Format::q4_k, 512, 14336}, .tokens = 32};
  ASSERT_TRUE(is_right(product));
  gpu_.reset();
  ASSERT_EQ(DRIVER(cuDevicePrimaryCtxReset_v2)(engine()->gpu()->device()), CUDA_SUCCESS);
  gpu_.emplace(runtime_.device(0));

  const std::vector<int> sevens(1 << 18, 7);
  std::vector<Array<int>> callers;
  callers.reserve(64);
  while (callers.size() < 64) callers.emplace_back(*gpu_, sevens);
  EXPECT_TRUE(is_right(product));
  gpu_->device().release_scratch();
  for (const Array<int>& memory : callers) EXPECT_TRUE(memory.download() == sevens);
}

#if CUDA_VERSION >= 12050
TEST_F(HostsContext, MayHaveEightMultiprocessors) {
  if (!engine()->driver().stream_green_context) GTEST_SKIP() << "this driver has no green contexts";
  const CUdevice device = engine()->gpu()->device();
  CUdevResource all{}, few{};
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  unsigned groups = 1;
  ASSERT_EQ(DRIVER(cuDeviceGetDevResource)(device, &all, CU_DEV_RESOURCE_TYPE_SM), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER(cuDevSmResourceSplitByCount)(&few, &groups, &all, nullptr, 0, 8), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER(cuDevResourceGenerateDesc)(&description, &few, 1), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER(cuGreenCtxCreate)(&green, description, device, CU_GREEN_CTX_DEFAULT_STREAM), CUDA_SUCCESS);

  // Its stream, while the whole GPU's context is current.
  CUstream stream = nullptr;
  ASSERT_EQ(DRIVER(cuGreenCtxStreamCreate)(&stream, green, CU_STREAM_NON_BLOCKING, 0), CUDA_SUCCESS);
  for (const int tokens : {1, 8, 16, 100}) expect_sums_of_ones(stream, tokens);
  engine()->driver().stream_destroy(stream);

  CUcontext context = nullptr;
  ASSERT_EQ(DRIVER(cuCtxFromGreenCtx)(&context, green), CUDA_SUCCESS);
  engine()->driver().context_push(context);
  gpu_.emplace(runtime_.device(0));
  EXPECT_EQ(ops::profile_on(*engine(), gpu_->stream()).multiprocessors, few.sm.smCount);
  for (const int tokens : {1, 4, 8, 16, 32, 200})
    EXPECT_TRUE(is_right({.shape = {Format::q4_k, 1024, 4096}, .tokens = tokens}));
  for (const int queries : {1, 8, 300}) expect_attention_to_ones(queries);
  gpu_.reset();
  engine()->driver().context_pop(&context);
  EXPECT_EQ(DRIVER(cuGreenCtxDestroy)(green), CUDA_SUCCESS);
}
#endif

TEST_F(HostsContext, MayUseAHundredStreamsInTurn) {
  std::vector<cuda::OwnedStream> streams;
  while (streams.size() < 100) {
    expect_sums_of_ones(streams.emplace_back(engine()->gpu()).get(), 16);
    if (streams.size() % 2 == 0) streams.back() = cuda::OwnedStream(engine()->gpu());  // that one is destroyed
    if (streams.size() == 50) gpu_->device().release_scratch();
  }
}

TEST_F(HostsContext, GetsTheSameBitsOnMoreStreamsAtOnceThanThereAreSets) {
  const WeightsShape shape{Format::q4_0, 512, 8192};
  const Weights weights(gpu_->device(), shape, measure::random_weights(shape, 1));
  const auto chain = [&](int seed) {
    const measure::Gpu own(gpu_->device());
    const Array<float> x(own, measure::random_activations(40 * shape.columns, seed));
    const Array<float> y(own, 40 * shape.rows);
    for (int i = 0; i < 3 * ops::ScratchPool::uses_to_keep; ++i)
      matmul(weights, {.y = y.data(), .x = x.data(), .tokens = i % 2 == 0 ? 40 : 8, .stream = own.stream()});
    return y.download();
  };
  std::array<std::vector<float>, 16> together;
  {
    std::array<std::jthread, together.size()> threads;
    for (int i = 0; i < std::ssize(threads); ++i) threads[i] = std::jthread([&, i] { together[i] = chain(i); });
  }
  for (int i = 0; i < std::ssize(together); ++i) EXPECT_EQ(together[i], chain(i));
}

}  // namespace
}  // namespace kiln::test
