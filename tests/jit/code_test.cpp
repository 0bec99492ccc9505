#include "jit/code.hpp"

#include <gmock/gmock.h>

namespace kiln::jit {
namespace {

// Caches hold these very words, so every later release must read them.
TEST(Code, HasTheAttributesOfVersionOneOfTheCache) {
  const cache::Attributes stored{
      {"name", "reduce<float>"},       {"gpu", "sm_90"},      {"target", "sm_90a"}, {"compiler", "12.8"},
      {"symbol", "_Z6reduceIfEvPT_i"}, {"parameters", "8 4"}, {"pdl", "1"}};
  const CodeInfo info = CodeInfo::from(stored).value_or(CodeInfo{});
  EXPECT_EQ(info.target.name(), "sm_90a");
  EXPECT_EQ(info.compiler, 12080);
  ASSERT_EQ(info.kernels.size(), 1);
  EXPECT_EQ(info.kernels[0].symbol, "_Z6reduceIfEvPT_i");
  EXPECT_THAT(info.kernels[0].parameter_bytes, testing::ElementsAre(8, 4));
  EXPECT_TRUE(info.kernels[0].pdl);
  EXPECT_EQ(info.attributes("reduce<float>", 90), stored);
}

}  // namespace
}  // namespace kiln::jit
