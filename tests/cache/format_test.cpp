#include "cache/bundle/bundle.hpp"
#include "cache/fixture.hpp"

namespace kiln::cache::test {
namespace {

using Format = CacheTest;

TEST(Key, IsXxh3With128Bits) { EXPECT_EQ(Key::of("").hex(), "99aa06d3014798d86001c324468d497f"); }

TEST(Key, HashesEachFieldAfterItsLength) {
  EXPECT_NE(Hasher().add("ab").add("c").finish(), Hasher().add("a").add("bc").finish());
  EXPECT_NE(Hasher().add("").finish(), Hasher().finish());
  EXPECT_EQ(Hasher().add("ab").finish(), Key::of({"\2\0\0\0\0\0\0\0ab", 10}));
}

TEST(Key, ReadsOnlyWhatItWrites) {
  EXPECT_EQ(Key::parse(key_of(1).hex()), key_of(1));
  for (const auto& text : {std::string(31, 'a'), std::string(33, 'a'), std::string(32, 'g'), std::string(32, 'A')}) {
    EXPECT_EQ(Key::parse(text), std::nullopt) << text;
  }
}

TEST(Entry, KeepsAnyBytes) {
  const Entry entry{{{"", ""}, {"two\nlines", {"\0\xff", 2}}}, {"\0\r\n", 3}};
  EXPECT_EQ(decode(key_of(1), encode(key_of(1), entry)), entry);
}

TEST(Entry, NoticesEveryFlippedBitEveryCutAndAnotherKey) {
  const std::string whole = encode(key_of(1), entry_of(1, 50));
  for (std::size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string flipped = whole;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ (1 << (bit % 8)));
    ASSERT_FALSE(decode(key_of(1), flipped)) << bit;
    ASSERT_FALSE(decode(key_of(1), whole.substr(0, bit / 8))) << bit;
  }
  EXPECT_FALSE(decode(key_of(1), whole + '\0'));
  EXPECT_FALSE(decode(key_of(2), whole));
}

// The samples are never made again: every later release must open them as they are.
void expect_sample_in(const Config& config) {
  Store store(config);
  const Key key = Hasher().add("sample").finish();
  for (const auto& [driver, payload] : {std::pair{12, "built by 12"}, std::pair{13, "built by 13"}}) {
    const auto found = store.find(key, loadable_by(driver));
    ASSERT_TRUE(found);
    EXPECT_EQ(found->entry, (Entry{{{"compiler", text::cat(driver, ".0")}, {"gpu", "sm_90"}}, payload}));
  }
}

TEST_F(Format, OpensTheStoredSampleFolder) {
  config.readonly = {KILN_CACHE_SAMPLES};
  expect_sample_in(config);
  EXPECT_EQ(Store(config).find_record(Hasher().add("record").finish()), "a fact");
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Format, OpensTheStoredSampleBundle) {
  EXPECT_EQ(import_bundle(Path(KILN_CACHE_SAMPLES) / "v1.tar.zst", folder, unlimited).added.entries, 2);
  expect_sample_in(config);
}

TEST_F(Format, WritesTheVeryBytesOfTheSample) {
  const Folder sample(KILN_CACHE_SAMPLES);
  ASSERT_THAT(sample.scan(), SizeIs(2));
  for (const EntryFile& file : sample.scan()) {
    Store(config).put(file.name.key, sample.load(file.name).entry);
    EXPECT_EQ(read(folder.path_of(file.name)), read(sample.path_of(file.name)));
  }
}

}  // namespace
}  // namespace kiln::cache::test
