#include "cache/folder.hpp"
#include "cache/servers.hpp"
#include "cache/store.hpp"
#include "cli/program.hpp"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// Starts with one entry for each of sm_75, sm_86 and sm_90, last used three, two and one days ago.
class CacheCommand : public ProgramTest {
 protected:
  CacheCommand() {
    int age = 3;
    for (const std::string target : {"sm_75", "sm_86", "sm_90a"}) {
      const cache::Key key = cache::Key::of(target);
      const cache::Entry entry{
          {{"name", "add"}, {"gpu", target.substr(0, 5)}, {"target", target}, {"compiler", "13.0"}},
          std::string(1000, 'k')};
      cache::Store({.folder = folder_ / "cache"}).put(key, entry);
      files_.push_back(cache::Folder(folder_ / "cache").path_of({key, cache::variant_of(entry.attributes)}));
      fs::last_write_time(files_.back(), fs::file_time_type::clock::now() - std::chrono::days(age--));
    }
  }

  [[nodiscard]] std::vector<std::string> targets() const {
    return column(report({"cache", "list"}).at("entries"), "target");
  }

  void move_to_empty_cache() { variables_["KILN_CACHE_DIR"] = folder_ / "other"; }

  std::vector<fs::path> files_;
};

TEST_F(CacheCommand, StatsCountsEachLayerAndNamesOtherVersions) {
  write("cache/v2/anything", "newer");
  const auto stats = report({"cache", "stats"});
  EXPECT_EQ(stats.at("entries"), 3);
  EXPECT_EQ(stats.at("bytes"), fs::file_size(files_[0]) + fs::file_size(files_[1]) + fs::file_size(files_[2]));
  EXPECT_EQ(stats.at("max_bytes"), 2ULL << 30);
  EXPECT_EQ(stats.at("targets").at("sm_90a").at("entries"), 1);
  EXPECT_EQ(stats.at("other_versions"), nlohmann::json{"v2"});

  variables_["KILN_CACHE_READONLY"] = folder_ / "cache";
  move_to_empty_cache();
  const auto layered = report({"cache", "stats"});
  EXPECT_EQ(layered.at("entries"), 0);
  EXPECT_EQ(layered.at("readonly").at(0).at("entries"), 3);
  EXPECT_FALSE(fs::exists(folder_ / "other"));
}

TEST_F(CacheCommand, StatsTriesTheRemoteAndHidesItsPassword) {
  const cache::test::Port closed;
  variables_["KILN_CACHE_REMOTE"] = closed.url(":secret@");
  const Finished finished = kiln({"cache", "stats"});
  EXPECT_THAT(finished.out + finished.err,
              AllOf(HasSubstr(closed.url()), HasSubstr("refused"), Not(HasSubstr("secret"))));
  EXPECT_EQ(report({"cache", "stats"}).at("remote").at("answers"), false);
}

TEST_F(CacheCommand, ListPutsTheLastUsedFirstAndFiltersByAnySpellingOfATarget) {
  EXPECT_THAT(targets(), ElementsAre("sm_90a", "sm_86", "sm_75"));
  EXPECT_THAT(column(report({"cache", "list", "--target", "7.5, SM_90A"}).at("entries"), "gpu"),
              ElementsAre("sm_90", "sm_75"));
  EXPECT_THAT(kiln({"cache", "list"}).out, HasSubstr(cache::Key::of("sm_86").hex()));
}

TEST_F(CacheCommand, VerifyFailsOnDamageUntilItIsRepaired) {
  EXPECT_EQ(report({"cache", "verify"}).at("checked"), 3);
  fs::resize_file(files_[1], 500);
  const Finished failed = kiln({"cache", "verify", "--json"});
  EXPECT_EQ(failed.status, 1);
  EXPECT_EQ(failed.json().at("damaged"), nlohmann::json{files_[1].native()});
  EXPECT_EQ(report({"cache", "verify", "--repair"}).at("removed"), 1);
  EXPECT_EQ(report({"cache", "verify"}).at("checked"), 2);
}

TEST_F(CacheCommand, NothingChangesAReadOnlyCache) {
  fs::resize_file(files_[1], 500);
  variables_["KILN_CACHE_READONLY"] = folder_ / "cache";
  move_to_empty_cache();
  expect_failure({"cache", "verify", "--repair"}, 1, "read-only");
  EXPECT_EQ(report({"cache", "prune", "--max-size", "0"}).at("removed"), 0);
  EXPECT_EQ(report({"cache", "clear"}).at("removed"), 0);
  EXPECT_EQ(targets().size(), 3);
}

TEST_F(CacheCommand, PruneTakesItsLimitFromTheVariableOrTheFlags) {
  EXPECT_EQ(report({"cache", "prune"}).at("removed"), 0);
  variables_["KILN_CACHE_MAX_SIZE"] = "3 KiB";
  EXPECT_EQ(report({"cache", "prune"}).at("removed"), 1);
  EXPECT_EQ(report({"cache", "prune", "--unused-days", "2"}).at("removed"), 1);
  EXPECT_THAT(targets(), ElementsAre("sm_90a"));
  EXPECT_EQ(report({"cache", "prune", "--max-size", "1k"}).at("entries"), 0);
}

TEST_F(CacheCommand, WrongUsageRemovesNothing) {
  expect_failure({"cache", "prune", "--max-size", "1,5G"}, 2, "--max-size");
  expect_failure({"cache", "prune", "--unused-days", "soon"}, 2, "--unused-days");
  expect_failure({"cache", "list", "--target", "banana"}, 2, "banana");
  EXPECT_EQ(kiln({"cache"}).status, 2);
  EXPECT_EQ(kiln({"cache", "export"}).status, 2);
  variables_["KILN_CACHE_MAX_SIZE"] = "lots";
  expect_failure({"cache", "prune"}, 2, "KILN_CACHE_MAX_SIZE");
  EXPECT_EQ(targets().size(), 3);
}

TEST_F(CacheCommand, ClearKeepsOtherFiles) {
  write("cache/notes.txt", "mine");
  EXPECT_EQ(report({"cache", "clear"}).at("removed"), 3);
  EXPECT_THAT(targets(), ElementsAre());
  EXPECT_EQ(read("cache/notes.txt"), "mine");
}

TEST_F(CacheCommand, BundleCarriesTheNamedTargetsAndComesOutTheSameAgain) {
  EXPECT_EQ(report({"cache", "export", "first.tar.zst", "--target", "8.6,90"}).at("entries"), 2);
  move_to_empty_cache();
  EXPECT_EQ(report({"cache", "import", "first.tar.zst"}).at("imported"), 2);
  EXPECT_EQ(report({"cache", "import", "first.tar.zst"}).at("present"), 2);
  EXPECT_THAT(targets(), testing::UnorderedElementsAre("sm_86", "sm_90a"));
  EXPECT_EQ(report({"cache", "export", "second.tar.zst", "--target", "all"}).at("entries"), 2);
  EXPECT_TRUE(read("first.tar.zst") == read("second.tar.zst"));
}

TEST_F(CacheCommand, ExportSaysWhatItLacks) {
  expect_failure({"cache", "export", "bundle", "--target", "sm_80"}, 1, "kiln warm --target sm_80");
  expect_failure({"cache", "export", "bundle", "--target", "80,86", "--strict"}, 1, "sm_80");
  EXPECT_FALSE(fs::exists(folder_ / "bundle"));
  EXPECT_EQ(report({"cache", "export", "bundle", "--target", "80,86"}).at("skipped_targets"), nlohmann::json{"sm_80"});
  fs::resize_file(files_[1], 500);
  EXPECT_EQ(report({"cache", "export", "bundle"}).at("entries"), 2);
  expect_failure({"cache", "export", "bundle", "--strict"}, 1, "damaged");
  expect_failure({"cache", "export", "no/such/bundle"}, 1, "no/such");
}

TEST_F(CacheCommand, EmptyBundleIsABundle) {
  move_to_empty_cache();
  expect_failure({"cache", "export", "bundle"}, 0, "empty");
  EXPECT_EQ(report({"cache", "import", "bundle"}).at("imported"), 0);
}

TEST_F(CacheCommand, ImportRefusesWhatIsNoBundle) {
  write("page.html", "<html>404 Not Found</html>");
  expect_failure({"cache", "import", "page.html"}, 1, "page.html is not a whole .tar.zst");
  expect_failure({"cache", "import", "missing"}, 1, "no such file");
  expect_failure({"cache", "import", "cache"}, 1, "folder");
}

TEST_F(CacheCommand, ImportIsPrivateUnlessShared) {
  EXPECT_EQ(report({"cache", "export", "bundle"}).at("entries"), 3);
  move_to_empty_cache();
  const auto mode = [&](const char* path) { return fs::status(folder_ / path).permissions(); };
  EXPECT_EQ(report({"cache", "import", "bundle"}).at("imported"), 3);
  EXPECT_EQ(mode("other"), fs::perms{0700});
  EXPECT_EQ(report({"cache", "import", "bundle", "--shared"}).at("present"), 3);
  EXPECT_EQ(mode("other"), fs::perms{0755});
  EXPECT_EQ(mode("other/v1/entries"), fs::perms{0755});
}

TEST_F(CacheCommand, ADashIsNoFileAndZerosAreNoBundle) {
  expect_failure({"cache", "export", "-"}, 2, "name a file");
  write("zeros.tar.zst", std::string(4096, '\0'));
  expect_failure({"cache", "import", "zeros.tar.zst"}, 1, "all zeros");
}

TEST_F(CacheCommand, AStrictWarmUpFailsIfTheServerKeptNothing) {
  if (!cache::test::Redis::program()) GTEST_SKIP() << "needs redis-server or valkey-server";
  write("k.cu", "__global__ void run() {}");
  variables_["KILN_RECORD"] = folder_ / "record";
  (void)report({"compile", "k.cu", "--target", "86"});
  cache::test::Redis server("maxmemory 1");
  variables_["KILN_CACHE_REMOTE"] = server.url();
  expect_failure({"warm", "--strict", "--replay", "record", "--target", "89"}, 1, "did not take 1 kernel");
}

}  // namespace
}  // namespace kiln::test
