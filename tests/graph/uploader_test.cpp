#include "graph/uploader.hpp"

#include <gtest/gtest.h>

#include <random>

#include "graph/arrivals.hpp"
#include "jit/engine.hpp"
#include "kiln/runtime.hpp"

namespace kiln::graph {
namespace {

TEST(UploaderOnGpu, DeliversEveryByteOfMemoryThatIsReusedAtOnce) {
  const Runtime runtime;
  if (runtime.device_count() == 0) GTEST_SKIP() << "no GPU";
  jit::Engine& engine = *jit::Engine::of(runtime.device(0));
  const auto scope = engine.enter();
  const cuda::OwnedStream stream(engine.gpu());
  Uploader uploader(engine.gpu());
  std::mt19937 random(1);
  for (const std::size_t size : {1000, 600'001, 5'000'003, 70'000'000}) {
    std::vector<std::byte> wanted(size), found(size);
    for (std::byte& byte : wanted) byte = static_cast<std::byte>(random());
    const cuda::Memory memory(engine.gpu(), size);
    std::vector<std::byte> source = wanted;
    uploader.upload({memory.data(), size}, source.data(), stream.get());
    std::ranges::fill(source, std::byte{0});
    stream.synchronize();
    memory.download(found);
    EXPECT_TRUE(found == wanted) << size << " bytes";
  }
}

// The reader copies on the GPU, which is far faster than the bus. So a part that it did not wait for would be wrong.
TEST(ArrivalsOnGpu, FollowTheReadersEarlierWorkAndPrecedeWhatAwaitsThem) {
  const Runtime runtime;
  if (runtime.device_count() == 0) GTEST_SKIP() << "no GPU";
  jit::Engine& engine = *jit::Engine::of(runtime.device(0));
  const auto scope = engine.enter();
  const cuda::Driver& driver = engine.driver();
  constexpr std::size_t part = 15'000'001, size = 6 * part;
  std::vector<std::byte> wanted(size), found(size);
  std::mt19937 random(1);
  for (std::byte& byte : wanted) byte = static_cast<std::byte>(random());
  const PinnedMemory pinned(engine.gpu(), size);
  std::ranges::copy(wanted, pinned.data());
  EXPECT_TRUE(is_pinned(*engine.gpu(), pinned.data() + part));
  EXPECT_FALSE(is_pinned(*engine.gpu(), wanted.data()));
  const cuda::Memory arrived(engine.gpu(), size), read(engine.gpu(), size);
  const cuda::OwnedStream reader(engine.gpu());
  Arrivals arrivals(engine.gpu(), reader.get());

  for (const std::string_view pinned_runs : {"yyyy", "nnnn", "ynyn"}) {
    for (int i = 0; i < 100; ++i) driver.memset8_async(cuda::address(arrived.data()), 0, size, reader.get());
    const std::array<std::size_t, 5> starts{0, 900'000, 40'000'000, 40'000'001, size};
    for (std::size_t run = 0; run < pinned_runs.size(); ++run) {
      arrivals.upload({arrived.data() + starts[run], starts[run + 1] - starts[run]},
                      (pinned_runs[run] == 'y' ? pinned.data() : wanted.data()) + starts[run]);
    }
    for (std::size_t at = 0; at < size; at += part) {
      arrivals.await({arrived.data() + at, part});
      EXPECT_TRUE(at > 0 || !arrivals.is_idle());
      driver.copy_on_device_async(cuda::address(read.data() + at), cuda::address(arrived.data() + at), part,
                                  reader.get());
    }
    EXPECT_TRUE(arrivals.is_idle());
    reader.synchronize();
    read.download(found);
    EXPECT_TRUE(found == wanted) << pinned_runs;
  }
}

}  // namespace
}  // namespace kiln::graph
