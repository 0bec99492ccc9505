#include "graph/executor.hpp"

#include "jit/fixture.hpp"

namespace kiln::test {
namespace {

/// It has no steps, and fused it needs spare memory.
class Hungry final : public graph::HostGraph {
 public:
  explicit Hungry(std::size_t spare_bytes) : spare_bytes_(spare_bytes) {}

  [[nodiscard]] std::uint64_t identity() const override { return 0; }
  [[nodiscard]] cache::Key key() const override { return cache::Key::of(cat(spare_bytes_)); }
  [[nodiscard]] std::vector<graph::Segment> prepare(bool may_fuse) override {
    is_fused = may_fuse;
    std::vector<graph::Segment> segments(1);
    segments[0].placement.spare_bytes = may_fuse ? spare_bytes_ : 0;
    return segments;
  }
  void await_inputs() override { ++runs; }
  void run_on_host(int /*step*/) override {}

  bool is_fused = false;
  int runs = 0;

 private:
  std::size_t spare_bytes_;
};

using Executing = FakeMachine;

TEST_F(Executing, AGraphWhoseSpareMemoryDoesNotFitRunsUnfusedAndSaysSo) {
  plug_in({{"NVIDIA H100", 90, 227, 200 << 20}});
  const Runtime runtime = start();
  const Device device = runtime.device(0);
  const auto scope = jit::Engine::of(device)->enter();
  graph::Warmer warmer(device);
  graph::Executor executor(device, warmer, false);
  const graph::RepackedTensors repacked(device);

  Hungry large(100 << 20), small(10 << 20);
  executor.run(large, repacked);
  executor.run(small, repacked);
  EXPECT_EQ(large.runs, 1);
  EXPECT_FALSE(large.is_fused);
  EXPECT_TRUE(small.is_fused);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("runs unfused")));
}

}  // namespace
}  // namespace kiln::test
