// A full disk, a wrong clock, another user, links and a stuck neighbour.
#include "cache/eviction.hpp"
#include "cache/fixture.hpp"
#include "cache/survey.hpp"
#include "kiln/error.hpp"

namespace kiln::cache::test {
namespace {

using BadDay = CacheTest;

TEST_F(BadDay, ClearingFreesADiskWithNoInodeLeft) {
  in_child([&] {
    mount_small_disk(scratch.path(), 1024, 24);
    obtain(config, 1);
    for (int i = 0; i < 24; ++i) std::ofstream(scratch / text::cat("filler", i));
    EXPECT_EQ(clear(folder).removed.entries, 1);
  });
}

TEST_F(BadDay, AnEntryDatedInTheFutureGoesBeforeANewOne) {
  obtain(config, 1);
  fs::last_write_time(folder.path_of(name_of(1)), fs::file_time_type::clock::now() + 24h);
  obtain(config, 2);
  prune(folder, 1500);
  EXPECT_FALSE(has(1));
  EXPECT_TRUE(has(2));
}

TEST_F(BadDay, LinksThatHitAreCountedAndClearingSparesWhatTheyPointTo) {
  const Folder real(scratch / "real");
  for (const int number : {1, 2}) obtain(config_for(real.root()), number);
  fs::create_directories(folder.path_of(name_of(1)).parent_path());
  fs::create_symlink(real.path_of(name_of(1)), folder.path_of(name_of(1)));
  fs::create_directories(folder.path_of(name_of(2)).parent_path().parent_path());
  fs::create_directory_symlink(real.path_of(name_of(2)).parent_path(), folder.path_of(name_of(2)).parent_path());
  EXPECT_THAT(survey(config), SizeIs(2));
  clear(folder);
  EXPECT_FALSE(has(1));
  EXPECT_THAT(real.scan(), SizeIs(2));
}

class AfterRoot : public CacheTest {
 protected:
  void SetUp() override {
    if (!is_root() || ::chown(scratch.path().c_str(), 65534, 65534) != 0) GTEST_SKIP() << "needs root";
  }
};

TEST_F(AfterRoot, TheUserStillOwnsAllOfTheCache) {
  obtain(config, 1);
  in_child([&] {
    become_ordinary_user();
    EXPECT_EQ(obtain(config, 1), Origin::writable);
    obtain(config, 2);
    EXPECT_EQ(clear(folder).removed.entries, 2);
    EXPECT_THAT(warnings, IsEmpty());
  });
}

TEST_F(AfterRoot, WhatRootKeepsDoesNotKeepTheRestFromGoing) {
  for (const int number : {1, 2}) obtain(config, number);
  ASSERT_EQ(::chown(folder.path_of(name_of(1)).parent_path().c_str(), 0, 0), 0);
  in_child([&] {
    become_ordinary_user();
    EXPECT_THAT([&] { clear(folder); }, ThrowsMessage<Error>(AllOf(HasSubstr(key_of(1).hex()), HasSubstr("chown"))));
    EXPECT_FALSE(has(2));
  });
}

TEST_F(BadDay, ALongWaitForAnotherBuilderIsAnnounced) {
  auto held = folder.lock(key_of(1), {});
  config.quiet_patience = 10ms;
  config.warn = [&](std::string_view message) {
    warnings.emplace_back(message);
    held.reset();
  };
  obtain(config, 1);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("waiting for another process")));
}

}  // namespace
}  // namespace kiln::cache::test
