// The fake driver repacks nothing, so a tensor's bytes in the file's layout are whatever its strips decode to.
#include "graph/repacked.hpp"

#include "jit/fixture.hpp"
#include "measure/random.hpp"

namespace kiln::test {
namespace {

class Repacked : public FakeMachine {
 protected:
  static constexpr WeightsShape shape{Format::q4_k, 64, 512};
  static constexpr std::size_t row = 288, size = 64 * row;

  void SetUp() override {
    FakeMachine::SetUp();
    if (IsSkipped()) return;
    plug_in({{"NVIDIA H100", 90, 227, 200 << 20}}).has_memory = true;
    engine_ = jit::Engine::of(start().device(0));
    scope_.emplace(*engine_->gpu());
    memory_ = cuda::Memory(engine_->gpu(), 2 * size);
    repacked_.emplace(engine_->device());
  }

  void repack(unsigned seed) {
    quant::Repacker repacker(engine_->device(), nullptr);
    repacked_->repack(memory_.data(), shape, repacker, nullptr);
    std::ranges::copy(measure::random_weights(shape, seed), memory_.data());
  }
  [[nodiscard]] graph::Range range(std::size_t first, std::size_t bytes) const {
    return {memory_.data() + first, bytes};
  }

  std::shared_ptr<jit::Engine> engine_;
  std::optional<cuda::ContextScope> scope_;
  cuda::Memory memory_;
  std::optional<graph::RepackedTensors> repacked_;
};

TEST_F(Repacked, ARowIsReadAsTheFileHasItWhileTheTensorStaysRepacked) {
  for (const unsigned seed : {1, 2}) {
    repack(seed);
    const std::uint64_t epoch = repacked_->epoch();
    std::vector<std::byte> found(size);
    for (std::size_t at = 0; at < size; at += row) ASSERT_TRUE(repacked_->read_part(&found[at], range(at, row)));
    EXPECT_FALSE(repacked_->read_part(found.data(), range(0, size)));
    EXPECT_FALSE(repacked_->read_part(found.data(), range(size - 1, 2)));
    EXPECT_EQ(repacked_->epoch(), epoch);

    repacked_->restore(range(0, size));
    EXPECT_TRUE(std::ranges::equal(found, range(0, size)));
    EXPECT_FALSE(repacked_->read_part(found.data(), range(0, row)));
  }
}

TEST_F(Repacked, OnlyTheFreeingOfItsOwnTensorsEndsWhatProgramsRelyOn) {
  repack(1);
  const std::uint64_t epoch = repacked_->epoch();
  repacked_->forget(range(size, size));
  EXPECT_EQ(repacked_->epoch(), epoch);
  repacked_->forget(range(0, size));
  EXPECT_GT(repacked_->epoch(), epoch);
}

}  // namespace
}  // namespace kiln::test
