#include "graph/uploader.hpp"

#include <gtest/gtest.h>

#include <random>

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

}  // namespace
}  // namespace kiln::graph
