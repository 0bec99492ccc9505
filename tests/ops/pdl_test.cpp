// A chain of whole layers must give the same bits with programmatic dependent launch as without.
#include <cmath>
#include <cstring>

#include "jit/engine.hpp"
#include "map/interpreter.cuh"
#include "measure/layer_chain.hpp"
#include "ops/general.hpp"
#include "ops/row_space.hpp"
#include "ops/tensors.hpp"

namespace kiln::test {
namespace {

constexpr int kRuns = 10'000;
constexpr int kRunsInABatch = 50;
constexpr measure::LayerSizes kSmall{.heads = 8, .kv_heads = 2, .hidden = 2048, .keys = 600};

constexpr const char* kLateCopy = R"(
#include <kiln/pdl.cuh>
__global__ void late_copy(float* y, const float* x, int count, long long cycles) {
  kiln::wait_for_previous_kernel();
  kiln::allow_next_kernel();
  for (const long long start = clock64(); clock64() - start < cycles;) {}
  for (int i = threadIdx.x; i < count; i += blockDim.x) y[i] = x[i];
})";

enum class Mode { stream, graph };

/// What stands before each layer: nothing, or a slow kernel whose result kiln's own copy kernel puts into the state.
enum class Detour { none, delayed, delayed_without_wait };

class Experiment {
 public:
  Experiment(bool pdl, const measure::LayerSizes& sizes)
      : gpu_(Runtime({.pdl = pdl}).device(0)), chain_(gpu_, sizes, 5), staged_(gpu_, chain_.state().download()) {}

  std::vector<float> final_state(Mode mode, Detour detour) {
    if (detour != Detour::none) consumer_ = copy_kernel(detour == Detour::delayed);
    const auto batch = [&] {
      for (int i = 0; i < kRunsInABatch; ++i) run(i);
    };
    std::optional<cuda::Graph> graph;
    if (mode == Mode::graph) graph.emplace(engine()->gpu(), gpu_.stream(), batch);
    for (int done = 0; done < kRuns; done += kRunsInABatch) {
      // Kernels overlap only if they are queued before their turn, so the stream is held while the host gets ahead.
      if (!graph) late_copy(0, 4'000'000);
      graph ? graph->launch(gpu_.stream()) : batch();
    }
    return chain_.state().download();
  }

 private:
  [[nodiscard]] std::shared_ptr<jit::Engine> engine() const { return jit::Engine::of(gpu_.device()); }

  void late_copy(int count, long long cycles) const {
    producer_.launch({.block = 256, .stream = gpu_.stream()}, staged_.data(), chain_.state().data(), count, cycles);
  }

  /// kiln refuses a PDL kernel that has no wait at all, so the wait is put where no launch here reaches it.
  [[nodiscard]] Kernel copy_kernel(bool waits) const {
    jit::Ladder ladder = ops::GeneralKey{gpu::view::kCopyRows.entry}.ladder({});
    if (!waits) {
      ladder.rungs[0].kernels[0].source.insert(0,
                                               "#include \"kiln/pdl.cuh\"\n#define wait_for_previous_kernel() if "
                                               "(gridDim.z > 1) wait_for_previous_kernel()\n");
    }
    return engine()->select(ladder).kernels[0];
  }

  void run(int number) const {
    if (consumer_) {
      const auto count = static_cast<int>(staged_.size());
      late_copy(count, 20'000);
      const Tensor state = dense(chain_.state().data(), Format::f32, {count});
      const ops::RowSpace space(ops::Check("copy"), state);
      gpu::view::InterpreterArguments arguments{};
      arguments.y = space.repeated(state);
      arguments.x = space.repeated(dense(staged_.data(), Format::f32, {count}));
      Launch launch = space.in_chunks(arguments.chunks, 4 * arguments.kVec4s);
      launch.stream = gpu_.stream();
      consumer_->launch(launch, arguments);
    }
    chain_.run(number);
  }

  measure::Gpu gpu_;
  measure::LayerChain chain_;
  measure::Array<float> staged_;
  Kernel producer_ = gpu_.device().kernel({.source = kLateCopy, .pdl = true});
  std::optional<Kernel> consumer_;
};

class PdlChain : public OnGpu {
 protected:
  void SetUp() override {
    OnGpu::SetUp();
    if (!IsSkipped() && !jit::Engine::of(device())->pdl()) GTEST_SKIP() << "no PDL on this GPU";
  }

  static bool same_bits(const measure::LayerSizes& sizes, Mode mode, Detour detour = Detour::none) {
    const std::vector<float> without = Experiment(false, sizes).final_state(Mode::graph, detour);
    const std::vector<float> with = Experiment(true, sizes).final_state(mode, detour);
    EXPECT_TRUE(std::all_of(without.begin(), without.end(), [](float v) { return std::isfinite(v); }));
    return std::memcmp(with.data(), without.data(), with.size() * sizeof(float)) == 0;
  }
};

TEST_F(PdlChain, GivesTheSameBitsOnAStream) { EXPECT_TRUE(same_bits(kSmall, Mode::stream)); }

TEST_F(PdlChain, GivesTheSameBitsInAGraph) { EXPECT_TRUE(same_bits(kSmall, Mode::graph)); }

TEST_F(PdlChain, GivesTheSameBitsForManyTokens) {
  measure::LayerSizes sizes = kSmall;
  sizes.tokens = 80;
  EXPECT_TRUE(same_bits(sizes, Mode::graph));
}

TEST_F(PdlChain, GivesTheSameBitsWithEachStepAKernel) {
  measure::LayerSizes sizes = kSmall;
  sizes.fused = false;
  EXPECT_TRUE(same_bits(sizes, Mode::graph));
}

TEST_F(PdlChain, GivesTheSameBitsAfterADelayedProducer) {
  EXPECT_TRUE(same_bits(kSmall, Mode::graph, Detour::delayed));
}

TEST_F(PdlChain, GivesOtherBitsAfterADelayedProducerOnceTheWaitIsRemoved) {
  EXPECT_FALSE(same_bits(kSmall, Mode::graph, Detour::delayed_without_wait));
}

}  // namespace
}  // namespace kiln::test
