#include "platform/file.hpp"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "kiln/error.hpp"
#include "platform/child.hpp"
#include "platform/lock.hpp"
#include "platform/scratch.hpp"

namespace kiln::platform::test {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(File, ErrorsNameThePathAndTheCause) {
  const Scratch scratch;
  write(scratch / "big", "12345");
  ASSERT_EQ(::mkfifo((scratch / "pipe").c_str(), 0600), 0);
  const auto expect_error = [&](const char* name, const char* cause) {
    EXPECT_THAT([&] { read_file(scratch / name, 4); }, ThrowsMessage<Error>(AllOf(HasSubstr(name), HasSubstr(cause))));
  };
  expect_error("missing", "No such file");
  expect_error("big", "limit is 4");
  expect_error("pipe", "not a regular file");
  expect_error(".", "folder");
  EXPECT_EQ(read_file_if_present(scratch / "missing", 4), std::nullopt);
  EXPECT_EQ(read_file(scratch / "big", 5), "12345");
}

TEST(File, StaysAsItWasUntilItsSuccessorIsPublished) {
  const Scratch scratch;
  publish_file(scratch / "file", "old");
  {
    PendingFile abandoned(scratch.path(), Access::owner);
    abandoned.write("half");
    EXPECT_EQ(read(scratch / "file"), "old");
  }
  publish_file(scratch / "file", "new");
  EXPECT_EQ(read(scratch / "file"), "new");
  EXPECT_THAT(list_folder(scratch.path()), ElementsAre("file"));
}

TEST(File, OverwritingLeavesNoTail) {
  const Scratch scratch;
  overwrite_file(scratch / "file", "a long text", Access::owner);
  overwrite_file(scratch / "file", "short", Access::owner);
  EXPECT_EQ(read(scratch / "file"), "short");
}

TEST(File, IdentityFollowsLinksAndChangesWithTheFile) {
  const Scratch scratch;
  write(scratch / "library.so.1", "one");
  fs::create_symlink("library.so.1", scratch / "library.so");
  const auto before = file_identity(scratch / "library.so.1");
  ASSERT_TRUE(before);
  EXPECT_EQ(file_identity(scratch / "library.so"), before);
  fs::last_write_time(scratch / "library.so.1", fs::file_time_type::clock::now() - 1h);
  EXPECT_NE(file_identity(scratch / "library.so"), before);
  EXPECT_EQ(file_identity(scratch / "missing"), std::nullopt);
}

TEST(MappedFile, ShowsTheBytesOfAFileEvenIfThereAreNone) {
  const Scratch scratch;
  write(scratch / "full", "ab");
  write(scratch / "empty", "");
  const MappedFile full(scratch / "full");
  EXPECT_THAT(std::vector(full.bytes().begin(), full.bytes().end()), ElementsAre(std::byte{'a'}, std::byte{'b'}));
  EXPECT_TRUE(MappedFile(scratch / "empty").bytes().empty());
  EXPECT_THROW(MappedFile(scratch / "missing"), Error);
}

TEST(FileLock, ExcludesItsOwnProcessAndLeavesNoFile) {
  const Scratch scratch;
  auto held = FileLock::acquire(scratch / "lock", 0ms);
  ASSERT_TRUE(held);
  EXPECT_FALSE(FileLock::acquire(scratch / "lock", 5ms));
  held.reset();
  EXPECT_TRUE(FileLock::acquire(scratch / "lock", 0ms));
  EXPECT_TRUE(list_folder(scratch.path()).empty());
}

TEST(FileLock, DiesWithItsHolder) {
  const Scratch scratch;
  const Signal locked;
  Child holder([&] {
    const auto lock = FileLock::acquire(scratch / "lock", 0ms);
    locked.raise();
    ::pause();
  });
  locked.await();
  EXPECT_FALSE(FileLock::acquire(scratch / "lock", 0ms));
  holder.kill();
  EXPECT_TRUE(FileLock::acquire(scratch / "lock", 0ms));
}

TEST(FileLock, LosesNoUpdateAmongProcesses) {
  const Scratch scratch;
  write(scratch / "count", "0");
  std::vector<Child> children;
  children.reserve(8);
  for (int i = 0; i < 8; ++i) {
    children.emplace_back([&] {
      for (int round = 0; round < 100; ++round) {
        const auto lock = FileLock::acquire(scratch / "lock", 60s);
        overwrite_file(scratch / "count", text::cat(std::stoi(read(scratch / "count")) + 1), Access::owner);
      }
    });
  }
  for (Child& child : children) EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(read(scratch / "count"), "800");
}

}  // namespace
}  // namespace kiln::platform::test
