#include "graph/warmer.hpp"

#include <sched.h>

#include "jit/fixture.hpp"
#include "ops/catalogue.hpp"
#include "ops/operation.hpp"
#include "ops/rope/rope.hpp"

namespace kiln::test {
namespace {

/// A warmer has a worker for each core that its maker may use.
std::unique_ptr<graph::Warmer> with_one_worker(const Device& device) {
  std::unique_ptr<graph::Warmer> warmer;
  std::jthread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    EXPECT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    warmer = std::make_unique<graph::Warmer>(device);
  }).join();
  return warmer;
}

using Warmer = FakeMachine;

TEST_F(Warmer, ALateProblemDoesNotWaitForTheEndOfAnEarlyOne) {
  plug_in({kH100});
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::string> compiled;
  graph::Warmer* asked = nullptr;
  options.log = [&](LogLevel /*level*/, std::string_view text) {
    if (!text.starts_with("compiled ")) return;
    const std::scoped_lock lock(mutex);
    if (compiled.empty()) {
      EXPECT_EQ(asked->request(ops::quantised_cache_problem()), "");
    }
    compiled.emplace_back(text);
    changed.notify_all();
  };
  const Runtime runtime = start();
  const Device device = runtime.device(0);
  const std::size_t early = ops::ladders_of(ops::general_problem(), device.profile()).size();
  {
    const auto warmer = with_one_worker(device);
    asked = warmer.get();
    EXPECT_EQ(warmer->request(ops::general_problem()), "");
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return compiled.size() >= 2; });
  }
  EXPECT_THAT(compiled.at(1), HasSubstr(jit::name_of(ops::quantised_cache_ladder().rungs.at(0).kernels.at(0))));
  EXPECT_LT(compiles(runtime), early) << "its end drops what has not begun";
}

TEST(Cores, AreLeftToABusyHostUnlessItWaitsForAKernel) {
  EXPECT_EQ((graph::Cores{16, 0, false}.for_background(false)), 16);
  EXPECT_EQ((graph::Cores{16, 0, true}.for_background(true)), 2);
  EXPECT_EQ((graph::Cores{4, 0, true}.for_background(false)), 1);
  EXPECT_EQ((graph::Cores{16, 3, true}.for_background(false)), 13);
  EXPECT_EQ((graph::Cores{16, 3, true}.for_background(true)), 16);
}

}  // namespace
}  // namespace kiln::test
