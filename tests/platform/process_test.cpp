#include "platform/process.hpp"

#include <gmock/gmock.h>
#include <sched.h>

#include "platform/child.hpp"
#include "platform/cores.hpp"
#include "platform/scratch.hpp"
#include "platform/text.hpp"

namespace kiln::platform::test {
namespace {

using ::testing::ElementsAre;

TEST(Environment, IgnoresBlanksAndEmptyItems) {
  const Variable blank("KILN_TEST_BLANK", " \r");
  const Variable list("KILN_TEST_LIST", ":/a b: /c::\r");
  EXPECT_EQ(environment("KILN_TEST_BLANK"), std::nullopt);
  EXPECT_THAT(environment_paths("KILN_TEST_LIST"), ElementsAre("/a b", "/c"));
}

TEST(Cores, AreThoseThatTheQuotaAndTheAffinityAllow) {
  const Scratch scratch;
  const Path quota = scratch / "cpu.max";
  const int all = usable_cores(quota);
  for (const auto& [text, cores] : {std::pair("max 100000\n", all), {"50000 100000\n", 1}, {"150000 100000\n", 2}}) {
    write(quota, text);
    EXPECT_EQ(usable_cores(quota), std::min(all, cores)) << text;
  }
  in_child([&] {
    cpu_set_t one{};
    CPU_SET(::sched_getcpu(), &one);
    ASSERT_EQ(::sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_cores(quota), 1);
  });
}

TEST(Environment, UserCacheFolderFollowsXdgThenHome) {
  const auto folder = [](const std::optional<std::string>& xdg, const std::optional<std::string>& home) {
    const Variable first("XDG_CACHE_HOME", xdg);
    const Variable second("HOME", home);
    return user_cache_folder();
  };
  EXPECT_EQ(folder("/fast", "/home/a"), "/fast");
  EXPECT_EQ(folder("relative", "/home/a"), "/home/a/.cache");
  EXPECT_EQ(folder({}, {}), std::nullopt);
}

TEST(Process, CodeThatIsLinkedInLiesInTheProgram) {
  EXPECT_EQ(program_path().value_or("").filename(), "platform_tests");
  EXPECT_EQ(library_path(), program_path());
}

TEST(Text, JoinsAndParses) {
  EXPECT_EQ(text::cat("sm_", 90, 'a', Path("/x"), std::uint8_t{7}), "sm_90a/x7");
  EXPECT_EQ(text::join(text::split(" 1, ,2 ,", ','), "+"), "1+2");
  EXPECT_EQ(text::lower("Q4_K"), "q4_k");
  EXPECT_EQ(text::parse_number<int>("-12"), -12);
  EXPECT_EQ(text::parse_number<int>("12x"), std::nullopt);
  EXPECT_EQ(text::parse_number<std::uint8_t>("256"), std::nullopt);
}

}  // namespace
}  // namespace kiln::platform::test
