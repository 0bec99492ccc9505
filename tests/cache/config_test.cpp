#include "cache/fixture.hpp"

namespace kiln::cache::test {
namespace {

class Configure : public CacheTest {
 protected:
  Config from(const Options& options = {}) { return configure(options, config.warn); }

 private:
  std::array<Variable, 6> unset_{{{"KILN_CACHE_DIR", {}},
                                  {"KILN_CACHE_READONLY", {}},
                                  {"KILN_CACHE_MAX_SIZE", {}},
                                  {"KILN_CACHE_REMOTE", {}},
                                  {"KILN_CACHE_SHARED", {}},
                                  {"XDG_CACHE_HOME", {}}}};
};

TEST_F(Configure, DefaultsToAPrivateCacheOfTwoGibibytesWithNoRemote) {
  const Variable home("HOME", "/home/a");
  const Config found = from();
  EXPECT_EQ(found.folder, "/home/a/.cache/kiln");
  EXPECT_EQ(found.max_bytes, 2ULL << 30);
  EXPECT_EQ(found.remote, "");
  EXPECT_FALSE(found.shared);
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Configure, FieldWinsOverVariable) {
  const Variable dir("KILN_CACHE_DIR", "/variable");
  const Variable readonly("KILN_CACHE_READONLY", scratch.path());
  const Variable size("KILN_CACHE_MAX_SIZE", "1k");
  const Variable remote("KILN_CACHE_REMOTE", "redis://127.0.0.1");
  const Variable shared("KILN_CACHE_SHARED", "True");
  const auto fields = [](const Config& c) {
    return std::tuple(c.folder, c.readonly.size(), c.max_bytes, c.remote, c.shared);
  };
  EXPECT_EQ(fields(from()), std::tuple("/variable", 1U, 1024U, "redis://127.0.0.1", true));

  Options options;
  options.cache_dir = "/field";
  options.cache_readonly.emplace();
  options.cache_max_bytes = 7;
  options.cache_remote = "";
  options.cache_shared = false;
  EXPECT_EQ(fields(from(options)), std::tuple("/field", 0U, 7U, "", false));
}

TEST_F(Configure, AnchorsRelativePathsAndTheTilde) {
  const Variable home("HOME", "/home/a");
  EXPECT_EQ(from({.cache_dir = "here"}).folder, fs::current_path() / "here");
  EXPECT_EQ(from({.cache_dir = "~/there"}).folder, "/home/a/there");
}

TEST_F(Configure, NamesAMissingReadOnlyCacheAndKeepsTheOthers) {
  const Variable readonly("KILN_CACHE_READONLY", text::cat(scratch / "typo", ':', scratch.path()));
  EXPECT_THAT(from().readonly, ElementsAre(scratch.path()));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("typo")));
}

TEST_F(Configure, EvictsNothingWhenTheLimitIsUnreadable) {
  const Variable size("KILN_CACHE_MAX_SIZE", "20 gigs");
  EXPECT_EQ(from().max_bytes, unlimited);
  EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr("KILN_CACHE_MAX_SIZE"), HasSubstr("20 gigs"))));
}

TEST(Size, IsReadAsPeopleTypeIt) {
  for (const char* text : {"2G", "2g", "2GB", "2 GiB", " 2Gi\r\n", "2.0G", "2048M", "2147483648", "2147483648B"}) {
    EXPECT_EQ(parse_size(text), 2ULL << 30) << text;
  }
  EXPECT_EQ(parse_size(".5k"), 512);
  for (const char* text : {"", "G", "-1G", "1,5G", "1.2.3", "1.5", "2X", "2GG", "2iB", "1e9", "99999999999T"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

TEST(Size, IsWrittenInTheLargestUnitThatFits) {
  EXPECT_EQ(format_size(1023), "1023 B");
  EXPECT_EQ(format_size(1536), "1.5 KiB");
  EXPECT_EQ(format_size(2ULL << 30), "2.0 GiB");
}

}  // namespace
}  // namespace kiln::cache::test
