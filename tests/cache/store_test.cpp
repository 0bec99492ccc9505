#ifndef _WIN32
#include <sys/resource.h>
#include <sys/stat.h>
#endif

#include "cache/fixture.hpp"

namespace kiln::cache::test {
namespace {

using Tiers = CacheTest;
using Damage = CacheTest;
using Permissions = CacheTest;

TEST_F(Tiers, ALaterProcessFindsWhatWasBuilt) {
  EXPECT_EQ(obtain(config, 1), Origin::built);
  EXPECT_EQ(obtain(config, 1), Origin::writable);
  EXPECT_EQ(obtain(config, 2), Origin::built);
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Tiers, AMissWritesNothing) {
  EXPECT_FALSE(Store(config).find(key_of(1), any));
  EXPECT_FALSE(fs::exists(root));
}

TEST_F(Tiers, CallerPicksAmongTheEntriesOfAKey) {
  Store store(config);
  for (const int compiler : {12, 13, 11}) store.put(key_of(1), entry_of(1, 100, compiler));
  EXPECT_EQ(store.find(key_of(1), loadable_by(14)).value().entry, entry_of(1, 100, 13));
  EXPECT_EQ(store.find(key_of(1), loadable_by(12)).value().entry, entry_of(1, 100, 12));
  EXPECT_FALSE(store.find(key_of(1), loadable_by(10)));
}

TEST_F(Tiers, ReadOnlyCacheComesFirstAndIsNeverWritten) {
  obtain(config, 1);
  const Path file = folder.path_of(name_of(1));
  const auto long_ago = fs::file_time_type::clock::now() - 24h;
  fs::last_write_time(file, long_ago);
  const auto before = files_in(root);

  Config layered = config_for(scratch / "own");
  obtain(layered, 1);
  layered.readonly = {scratch / "empty", root};
  EXPECT_EQ(obtain(layered, 1), Origin::readonly);
  EXPECT_EQ(obtain(layered, 2), Origin::built);
  EXPECT_EQ(files_in(root), before);
  EXPECT_LT(fs::last_write_time(file), long_ago + 1h);
}

TEST_F(Tiers, UselessEntryInAReadOnlyCacheDoesNotHideAUsefulOne) {
  Store(config_for(scratch / "shipped")).put(key_of(1), entry_of(1, 100, 13));
  config.readonly = {scratch / "shipped"};
  Store store(config);
  store.put(key_of(1), entry_of(1, 100, 12));
  EXPECT_EQ(store.find(key_of(1), loadable_by(12)).value().origin, Origin::writable);
}

TEST_F(Tiers, MovedCacheStillHits) {
  obtain(config, 1);
  fs::rename(root, scratch / "another place, ü");
  EXPECT_EQ(obtain(config_for(scratch / "another place, ü"), 1), Origin::writable);
}

TEST_F(Tiers, CacheThatIsDeletedUnderARunningProcessComesBack) {
  Store store(config);
  obtain(store, 1);
  fs::remove_all(root);
  EXPECT_EQ(obtain(store, 1), Origin::built);
  EXPECT_EQ(obtain(store, 1), Origin::writable);
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Tiers, RecordsLastAndAreNoEntries) {
  Store(config).put_record(key_of(1), "old");
  Store(config).put_record(key_of(1), "new");
  EXPECT_EQ(Store(config).find_record(key_of(1)), "new");
  EXPECT_FALSE(Store(config).find(key_of(1), any));
  flip_bit(files_in(root).at(0), 60);
  EXPECT_EQ(Store(config).find_record(key_of(1)), std::nullopt);
}

TEST_F(Damage, IsDetectedAndRebuiltWithOneWarning) {
  const Path file = folder.path_of(name_of(1));
  const std::vector<std::function<void()>> harms{
      [&] { fs::resize_file(file, 500); },
      [&] { fs::resize_file(file, 0); },
      [&] { fs::resize_file(file, 1ULL << 33); },
      [&] { flip_bit(file, 700); },
      [&] { write(file, std::string(fs::file_size(file), '\0')); },
      [&] { write(file, encode(key_of(2), entry_of(2))); },
      [&] { write(file, encode(key_of(1), entry_of(1, 1000, 12))); },
#ifndef _WIN32
      [&] { ASSERT_TRUE(fs::remove(file) && ::mkfifo(file.c_str(), 0600) == 0); },
#endif
  };
  obtain(config, 1);
  for (const auto& harm : harms) {
    warnings.clear();
    harm();
    EXPECT_EQ(obtain(config, 1), Origin::built);
    EXPECT_EQ(obtain(config, 1), Origin::writable);
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("damaged")));
  }
}

TEST_F(Damage, BesideASoundEntryIsReportedOnceAndDropped) {
  obtain(config, 1);
  write(folder.path_of({key_of(1), key_of(99)}), "noise");
  EXPECT_EQ(obtain(config, 1), Origin::writable);
  EXPECT_EQ(obtain(config, 1), Origin::writable);
  EXPECT_THAT(warnings, SizeIs(1));
}

TEST_F(Damage, InAReadOnlyCacheIsRebuiltInTheWritableOne) {
  obtain(config, 1);
  flip_bit(folder.path_of(name_of(1)), 700);
  Config layered = config_for(scratch / "own");
  layered.readonly = {root};
  Store store(layered);
  EXPECT_EQ(obtain(store, 1), Origin::built);
  EXPECT_EQ(obtain(store, 1), Origin::writable);
  EXPECT_TRUE(has(1));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("read-only")));
}

TEST_F(Damage, ThatCannotBeCleanedUpIsNotFatal) {
  fs::create_directories(folder.path_of(name_of(1)) / "in the way");
  Store store(config);
  EXPECT_EQ(obtain(store, 1), Origin::built);
  EXPECT_EQ(obtain(store, 1), Origin::memory);
  EXPECT_THAT(files_in(root / "v1" / "tmp"), IsEmpty());
}

TEST_F(Tiers, FolderWithoutLocksStillCaches) {
  write(root / "v1/locks", "in the way");
  Store store(config);
  for (const int number : {1, 2}) EXPECT_EQ(obtain(store, number), Origin::built);
  EXPECT_EQ(obtain(store, 1), Origin::writable);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("cannot be locked")));
}

class UnusableFolder : public CacheTest {
 protected:
  void expect_runs_from_memory(const char* cause) {
    Store store(config);
    store.put_record(key_of(0), "a fact");
    for (const Origin origin : {Origin::built, Origin::memory}) {
      for (int number = 1; number <= 3; ++number) EXPECT_EQ(obtain(store, number, 100'000), origin);
    }
    EXPECT_EQ(store.find_record(key_of(0)), "a fact");
    EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr(cause), HasSubstr("KILN_CACHE_DIR"))));
  }
};

TEST_F(UnusableFolder, NoHomeRunsFromMemory) {
  config.folder.reset();
  expect_runs_from_memory(std::string(platform::home_variable).c_str());
}

TEST_F(UnusableFolder, FileInItsPlaceRunsFromMemory) {
  write(root, "precious");
  expect_runs_from_memory(platform::is_windows ? "cannot make the folder" : "Not a directory");
  EXPECT_EQ(read(root), "precious");
}

#ifndef _WIN32
TEST_F(UnusableFolder, ReadOnlyHomeRunsFromMemory) {
  fs::create_directory(root);
  make_read_only(root);
  config.folder = root / ".cache" / "kiln";
  in_child([&] {
    become_ordinary_user();
    expect_runs_from_memory("Permission denied");
  });
}

TEST_F(UnusableFolder, FullDiskRunsFromMemoryAndLeavesNoScraps) {
  fs::create_directory(root);
  in_child([&] {
    mount_small_disk(root, 64);
    expect_runs_from_memory("No space left");
    EXPECT_THAT(files_in(root / "v1" / "tmp"), IsEmpty());
  });
}

TEST_F(UnusableFolder, LimitOnFileSizeDoesNotKillTheHost) {
  in_child([&] {
    const rlimit limit{50'000, 50'000};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
    expect_runs_from_memory("too large");
  });
}

void expect_modes(const Path& root, unsigned folders, unsigned files) {
  EXPECT_EQ(fs::status(root).permissions(), fs::perms{folders});
  for (const auto& item : fs::recursive_directory_iterator(root)) {
    EXPECT_EQ(item.status().permissions(), fs::perms{item.is_directory() ? folders : files}) << item.path();
  }
}

TEST_F(Permissions, NewFoldersArePrivateWhateverTheUmask) {
  in_child([&] {
    ::umask(0);
    obtain(config, 1);
  });
  expect_modes(root, 0700, 0600);
}

TEST_F(Permissions, SharingCoversOldEntriesAndLaterOnesWhateverTheUmask) {
  in_child([&] {
    ::umask(077);
    obtain(config, 1);
    Store(config).put_record(key_of(1), "a fact");
    config.shared = true;
    obtain(config, 2);
    config.shared = false;
    obtain(config, 3);
  });
  expect_modes(root, 0755, 0644);
}

TEST_F(Permissions, AnotherUserRunsFromASharedCacheWithoutWritingOrWarning) {
  config.shared = true;
  obtain(config, 1);
  make_read_only(root);
  in_child([&] {
    become_ordinary_user();
    Store store(config_for(root));
    store.put_record(key_of(1), "a fact");
    EXPECT_EQ(obtain(store, 1), Origin::writable);
    EXPECT_THAT(warnings, IsEmpty());
  });
}

TEST_F(Permissions, UnreadableReadOnlyCacheSuggestsSharing) {
  obtain(config, 1);
  fs::permissions(root, fs::perms::none);
  in_child([&] {
    become_ordinary_user();
    config.folder.reset();
    config.readonly = {root};
    EXPECT_FALSE(Store(config).find(key_of(1), any));
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("--shared")));
  });
}
#endif

}  // namespace
}  // namespace kiln::cache::test
