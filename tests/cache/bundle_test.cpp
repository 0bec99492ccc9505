#include "cache/bundle/bundle.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <thread>

#include "cache/bundle/tar.hpp"
#include "cache/fixture.hpp"
#include "kiln/error.hpp"

namespace kiln::cache::test {
namespace {

class Bundle : public CacheTest {
 protected:
  /// Exports another cache, which has built these entries in this order.
  std::string bundle_of(std::initializer_list<int> numbers) {
    const Scratch source;
    const Config builder = config_for(source.path());
    for (const int number : numbers) obtain(builder, number);
    Store(builder).put_record(key_of(*numbers.begin()), "a fact about this machine");
    EXPECT_EQ(export_bundle(survey(builder), file).entries, numbers.size());
    return read(file);
  }

  /// A sound entry, and then this member.
  void write_bundle_with(const std::string& name, std::string_view bytes) {
    TarWriter writer(file);
    writer.add(name_of(1).path(), encode(key_of(1), entry_of(1)));
    writer.add(name, bytes);
    writer.finish();
  }

  /// One header of any kind, with no contents.
  void write_header(const std::function<void(archive_entry*)>& describe) {
    const std::unique_ptr<archive, int (*)(archive*)> out(archive_write_new(), archive_write_free);
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(), archive_entry_free);
    archive_write_set_format_ustar(out.get());
    archive_write_add_filter_zstd(out.get());
    ASSERT_EQ(archive_write_open_filename(out.get(), file.string().c_str()), ARCHIVE_OK);
    archive_entry_set_pathname(header.get(), name_of(1).path().c_str());
    archive_entry_set_filetype(header.get(), AE_IFREG);
    describe(header.get());
    ASSERT_EQ(archive_write_header(out.get(), header.get()), ARCHIVE_OK);
  }

  void expect_refused(const char* reason, std::uint64_t max_bytes = default_max_bytes) {
    EXPECT_THAT([&] { import_bundle(file, folder, max_bytes); }, ThrowsMessage<Error>(HasSubstr(reason)));
    EXPECT_THAT(platform::list_folder(scratch.path()), ElementsAre(file.filename()));
  }

  Path file = scratch / "kernels.tar.zst";
};

TEST_F(Bundle, CarriesEntriesButNoRecords) {
  bundle_of({1, 2, 3});
  EXPECT_EQ(import_bundle(file, folder, default_max_bytes).added.entries, 3);
  for (const int number : {1, 2, 3}) EXPECT_EQ(obtain(config, number), Origin::writable);
  EXPECT_EQ(Store(config).find_record(key_of(1)), std::nullopt);
}

TEST_F(Bundle, IsTheSameWhereverAndInWhateverOrderItWasBuilt) {
  const std::string first = bundle_of({1, 2, 3});
  std::this_thread::sleep_for(1100ms);  // a tar header counts whole seconds
  EXPECT_TRUE(bundle_of({3, 1, 2}) == first);
}

TEST_F(Bundle, MergesAndRepairs) {
  bundle_of({1, 2, 3});
  for (const int number : {1, 2, 4}) obtain(config, number);
  flip_bit(folder.path_of(name_of(2)), 500);
  const Imported imported = import_bundle(file, folder, default_max_bytes);
  EXPECT_EQ(imported.added.entries, 2);
  EXPECT_EQ(imported.present.entries, 1);
  for (const int number : {1, 2, 3, 4}) EXPECT_EQ(obtain(config, number), Origin::writable);
}

TEST_F(Bundle, MakesRoomAtTheCostOfOlderEntries) {
  bundle_of({1, 2});
  obtain(config, 3);
  const Path old = folder.path_of(name_of(3));
  fs::last_write_time(old, fs::file_time_type::clock::now() - 1h);
  EXPECT_EQ(import_bundle(file, folder, 2 * fs::file_size(old)).evicted.entries, 1);
  EXPECT_TRUE(has(1) && has(2) && !has(3));
}

TEST_F(Bundle, CutAnywhereImportsNothing) {
  const std::string whole = bundle_of({1, 2});
  for (std::size_t size = 0; size < whole.size(); ++size) {
    write(file, whole.substr(0, size));
    expect_refused("not a whole");
  }
}

TEST_F(Bundle, WithAFlippedBitImportsAllOrNothing) {
  const std::string whole = bundle_of({1, 2});
  for (std::size_t offset = 0; offset < whole.size(); offset += 3) {
    write(file, whole);
    flip_bit(file, offset);
    try {
      import_bundle(file, folder, default_max_bytes);
      for (const int number : {1, 2}) EXPECT_EQ(obtain(config, number), Origin::writable) << offset;
    } catch (const Error&) {
      EXPECT_FALSE(fs::exists(root)) << offset;
    }
    fs::remove_all(root);
  }
}

TEST_F(Bundle, WithADamagedOrMisnamedEntryImportsNothing) {
  write_bundle_with(name_of(2).path(), encode(key_of(3), entry_of(3)));
  expect_refused("damaged");
}

TEST_F(Bundle, NeverWritesOutsideTheCache) {
  for (const std::string& name :
       {std::string("../escaped"), std::string("v2/../../escaped"), (scratch / "escaped").string(),
        "../" + name_of(2).path(), "v1/records/" + key_of(2).hex()}) {
    write_bundle_with(name, encode(key_of(2), entry_of(2)));
    expect_refused("not a cache entry");
  }
}

TEST_F(Bundle, WithALinkIsRefused) {
  write_header([&](archive_entry* header) {
    archive_entry_set_filetype(header, AE_IFLNK);
    archive_entry_set_symlink(header, "../../../../../escaped");
  });
  expect_refused("not a cache entry");
  write_header([&](archive_entry* header) { archive_entry_set_hardlink(header, "../escaped"); });
  expect_refused("not a cache entry");
}

TEST_F(Bundle, LargerThanTheCacheIsRefused) {
  bundle_of({1, 2, 3});
  expect_refused("KILN_CACHE_MAX_SIZE", 2500);
}

TEST_F(Bundle, WithAHugeMemberIsRefusedByItsHeader) {
  write_header([](archive_entry* header) { archive_entry_set_size(header, max_entry_bytes + 1); });
  expect_refused("larger than an entry");
}

TEST_F(Bundle, OfANewerFormatSaysSo) {
  TarWriter writer(file);
  writer.add("v2/anything", "unknown");
  writer.finish();
  expect_refused("another version");

  write_bundle_with("v2/anything", "unknown");
  EXPECT_EQ(import_bundle(file, folder, default_max_bytes).skipped, 1);
  EXPECT_TRUE(has(1));
}

TEST_F(Bundle, FailedExportLeavesTheOldFile) {
  write(file, "old");
  obtain(config, 1);
  const auto entries = survey(config);
  fs::remove_all(root);
  EXPECT_THROW(export_bundle(entries, file), Error);
  EXPECT_THAT(files_in(scratch.path()), ElementsAre(file));
  EXPECT_EQ(read(file), "old");
}

#ifndef _WIN32
TEST_F(Bundle, ExportWritesThroughALinkAndReplacesNoPipe) {
  obtain(config, 1);
  write(file, "old");
  fs::create_symlink(file, scratch / "link");
  export_bundle(survey(config), scratch / "link");
  EXPECT_TRUE(fs::is_symlink(scratch / "link"));
  EXPECT_NE(read(file), "old");

  ASSERT_EQ(::mkfifo((scratch / "pipe").c_str(), 0600), 0);
  EXPECT_THROW(export_bundle(survey(config), scratch / "pipe"), Error);
  EXPECT_TRUE(fs::is_fifo(scratch / "pipe"));
}

TEST_F(Bundle, ExportToAFullDiskSaysSo) {
  Entry noise;
  for (int i = 0; i < 20'000; ++i) noise.payload += key_of(i).hex();
  Store(config).put(key_of(1), noise);
  const Scratch disk;
  in_child([&] {
    mount_small_disk(disk.path(), 16);
    EXPECT_THAT([&] { export_bundle(survey(config), disk / "bundle"); }, ThrowsMessage<Error>(HasSubstr("No space")));
    EXPECT_THAT(files_in(disk.path()), IsEmpty());
  });
}
#endif

}  // namespace
}  // namespace kiln::cache::test
