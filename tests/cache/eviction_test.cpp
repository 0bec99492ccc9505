#include "cache/eviction.hpp"

#ifndef _WIN32
#include <sys/inotify.h>
#endif

#include "cache/fixture.hpp"

namespace kiln::cache::test {
namespace {

class Evicting : public CacheTest {
 protected:
  /// Entries 0 to count - 1, last used an hour apart in that order.
  void fill(int count) {
    for (int number = 0; number < count; ++number) {
      obtain(config, number);
      set_age(folder.path_of(name_of(number)), (count - number) * 1h);
    }
  }

  static void set_age(const Path& file, std::chrono::hours age) {
    fs::last_write_time(file, fs::file_time_type::clock::now() - age);
  }

  [[nodiscard]] std::vector<int> kept() const {
    std::vector<int> numbers;
    for (int number = 0; number < 20; ++number) {
      if (has(number)) numbers.push_back(number);
    }
    return numbers;
  }

#ifndef _WIN32
  /// Whether anything opens the folder of all entries meanwhile, as a scan must.
  bool scans(const std::function<void()>& action) const {
    const platform::Descriptor events(::inotify_init1(IN_NONBLOCK));
    EXPECT_GE(::inotify_add_watch(events.get(), (root / "v1/entries").c_str(), IN_OPEN), 0);
    action();
    std::array<char, 4096> buffer{};
    return ::read(events.get(), buffer.data(), buffer.size()) > 0;
  }
#endif

  const std::uint64_t each = encode(key_of(0), entry_of(0)).size();
};

TEST_F(Evicting, DropsTheLeastRecentlyUsedNotTheOldest) {
  config.max_bytes = 5 * each;
  fill(5);
  obtain(config, 0);
  obtain(config, 5);
  EXPECT_THAT(kept(), ElementsAre(0, 3, 4, 5));
}

TEST_F(Evicting, KeepsTheLimitAcrossShortLivedProcesses) {
  config.max_bytes = 10 * each;
  for (int number = 0; number < 60; ++number) {
    obtain(config, number);
    ASSERT_LE(folder.scan().size(), 10);
    ASSERT_TRUE(has(number));
  }
}

TEST_F(Evicting, KeepsANewEntryThatAloneExceedsTheLimit) {
  config.max_bytes = 10;
  fill(2);
  EXPECT_THAT(kept(), ElementsAre(1));
}

#ifndef _WIN32
TEST_F(Evicting, StoresAndLookupsScanOnlyWhenTheLimitIsPassed) {
  config.max_bytes = 30 * each;
  fill(1);
  const auto store = [&](int from, int to) {
    return scans([&] {
      for (int number = from; number <= to; ++number) obtain(config, number);
    });
  };
  EXPECT_FALSE(store(0, 29));
  EXPECT_TRUE(store(30, 30));
  EXPECT_FALSE(store(31, 33));
}
#endif

TEST_F(Evicting, RecountsWhenTheRunningTotalIsDamaged) {
  fill(3);
  write(root / "v1/usage", std::string(500, '7'));
  obtain(config, 3);
  EXPECT_EQ(folder.read_usage(), 4 * each);
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Evicting, PruneCutsToASizeOrAnAge) {
  fill(6);
  const Eviction by_size = prune(folder, 4 * each);
  EXPECT_EQ(by_size.removed.entries, 2);
  EXPECT_EQ(by_size.kept.bytes, 4 * each);
  EXPECT_THAT(kept(), ElementsAre(2, 3, 4, 5));
  prune(folder, unlimited, 150min);
  EXPECT_THAT(kept(), ElementsAre(4, 5));
}

TEST_F(Evicting, PruneRemovesDebrisButNotWorkInProgress) {
  fill(1);
  const Path abandoned = root / "v1/tmp/.kiln-1.tmp";
  const Path dead_lock = root / "v1/locks" / key_of(1).hex();
  write(abandoned, "half");
  set_age(abandoned, 2h);
  write(dead_lock, "");
  platform::PendingFile in_progress(root / "v1/tmp", platform::Access::owner);
  const auto held = folder.lock(key_of(2), 0ms);

  prune(folder, unlimited);
  EXPECT_FALSE(fs::exists(abandoned));
  EXPECT_FALSE(fs::exists(dead_lock));
  EXPECT_FALSE(folder.lock(key_of(2), 0ms));
  EXPECT_NO_THROW(in_progress.publish(scratch / "done"));
}

#ifndef _WIN32
TEST_F(Evicting, ClearAndPruneDeleteOnlyWhatKilnWrote) {
  const Path elsewhere = scratch / "elsewhere";
  obtain(config_for(elsewhere), 19);
  const Path linked = Folder(elsewhere).path_of(name_of(19));
  fill(3);
  Store(config).put_record(key_of(0), "a fact");
  fs::create_directory_symlink(linked.parent_path().parent_path(),
                               folder.path_of(name_of(19)).parent_path().parent_path());
  std::vector<Path> foreign{root / "thesis.tex",
                            root / "v1/notes",
                            root / "v1/entries/notes",
                            root / "v1/tmp/notes.tmp",
                            root / "v1/locks/notes",
                            root / "v1/records/notes",
                            folder.path_of(name_of(0)).parent_path() / "notes.entry",
                            root / ("v2" + name_of(0).path().substr(2))};
  for (const Path& file : foreign) {
    write(file, "precious");
    set_age(file, 1000h);
  }

  EXPECT_EQ(prune(folder, each).removed.entries, 2);
  EXPECT_EQ(clear(folder).removed.entries, 1);
  foreign.push_back(root / "v1/usage");
  EXPECT_THAT(files_in(root), ::testing::UnorderedElementsAreArray(foreign));
  EXPECT_TRUE(fs::exists(linked));
}
#endif

TEST_F(Evicting, ClearMakesNoCacheWhereThereWasNone) {
  EXPECT_EQ(clear(folder).removed.entries, 0);
  EXPECT_FALSE(fs::exists(root));
}

}  // namespace
}  // namespace kiln::cache::test
