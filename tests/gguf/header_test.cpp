#include "gguf/header.hpp"

#include <gmock/gmock.h>

#include <random>

#include "gguf/type.hpp"
#include "gguf/writer.hpp"
#include "kiln/error.hpp"

namespace kiln::gguf {
namespace {

using test::bytes_of;
using test::gguf_string;
using test::GgufWriter;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::uint32_t f32 = 0;
constexpr std::uint32_t q4_k = 12;
constexpr std::uint32_t array = 9;

Header parse(const std::string& file) { return Header(std::as_bytes(std::span(file))); }

std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Empty if the file is accepted.
std::string refusal(const std::string& file) {
  try {
    parse(file);
    return "";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::bad_file);
    return error.what();
  }
}

std::string array_of(std::uint32_t type, std::uint64_t count, const std::string& items = "") {
  return bytes_of(type) + bytes_of(count) + items;
}

GgufWriter sample(GgufWriter writer = {}) {
  writer.string("general.architecture", "llama")
      .value("tokens", array, array_of(8, 2, gguf_string("a") + gguf_string("bcd")))
      .value("nested", array, array_of(array, 1, array_of(6, 2, std::string(8, '\0'))))
      .u32("llama.block_count", 7)
      .tensor("norm", f32, {3}, std::string(12, 'n'))
      .tensor("experts", q4_k, {512, 3, 2}, std::string(1728, 'e'));
  return writer;
}

TEST(GgufHeader, ReadsVersionsTwoAndThree) {
  for (const std::uint32_t version : {2, 3}) {
    const auto file = sample({.version = version}).bytes();
    const Header header = parse(file);
    ASSERT_EQ(header.tensors().size(), 2);
    EXPECT_EQ(text_of(header.tensors()[0].bytes), std::string(12, 'n'));
    const Tensor& experts = header.tensors()[1];
    EXPECT_EQ(experts.name, "experts");
    EXPECT_EQ(type_name(experts.type), "q4_k");
    EXPECT_THAT(experts.extents, ElementsAre(512, 3, 2, 1));
    EXPECT_EQ(text_of(experts.bytes), std::string(1728, 'e'));
    EXPECT_EQ(header.string("general.architecture"), "llama");
    EXPECT_EQ(header.integer("llama.block_count"), 7);
  }
}

TEST(GgufHeader, ReadsIntegersOfEveryWidthAndNothingElseAsOne) {
  GgufWriter writer;
  const std::string ones(8, '\xFF');
  writer.value("u8", 0, ones.substr(7)).value("i8", 1, ones.substr(7));
  writer.value("u16", 2, ones.substr(6)).value("i16", 3, ones.substr(6));
  writer.value("u32", 4, ones.substr(4)).value("i32", 5, ones.substr(4)).value("f32", 6, bytes_of(1.0F));
  writer.value("bool", 7, "\1").value("u64", 10, bytes_of(1ULL << 40)).value("i64", 11, ones).value("f64", 12, ones);
  const auto file = writer.bytes();
  const Header header = parse(file);
  EXPECT_EQ(header.integer("u8"), 255);
  EXPECT_EQ(header.integer("u16"), 65535);
  EXPECT_EQ(header.integer("u32"), 4294967295);
  EXPECT_EQ(header.integer("u64"), 1LL << 40);
  for (const auto* key : {"i8", "i16", "i32", "i64"}) EXPECT_EQ(header.integer(key), -1) << key;
  for (const auto* key : {"f32", "bool", "f64", "absent"}) EXPECT_EQ(header.integer(key), std::nullopt) << key;
  EXPECT_EQ(header.string("u8"), std::nullopt);
}

TEST(GgufHeader, FollowsTheFilesAlignment) {
  const auto file = sample({.alignment = 4096}).u32("general.alignment", 4096).bytes();
  EXPECT_EQ(text_of(parse(file).tensors()[1].bytes), std::string(1728, 'e'));
  for (const std::uint32_t alignment : {0, 48}) {
    EXPECT_THAT(refusal(sample().u32("general.alignment", alignment).bytes()), HasSubstr("power of two"));
  }
  EXPECT_THAT(refusal(sample({.alignment = 4}).bytes() + std::string(64, '\0')), HasSubstr("not aligned"));
}

TEST(GgufHeader, KeepsATensorOfAnUnknownTypeWithoutBytes) {
  const auto file = GgufWriter().tensor("new", 137, {256, 4}, "?").tensor("old", f32, {1}, "abcd").bytes();
  const Header header = parse(file);
  EXPECT_EQ(type_name(header.tensors()[0].type), "type 137");
  EXPECT_TRUE(header.tensors()[0].bytes.empty());
  EXPECT_EQ(text_of(header.tensors()[1].bytes), "abcd");
}

TEST(GgufHeader, SaysThatAFileIsCutWhereverItEnds) {
  const auto file = sample().bytes();
  EXPECT_THAT(refusal(""), HasSubstr("empty"));
  for (std::size_t size = 1; size < file.size(); ++size) {
    ASSERT_THAT(refusal(file.substr(0, size)), HasSubstr("cut short")) << size;
  }
}

TEST(GgufHeader, NamesWhatAForeignFileIs) {
  EXPECT_THAT(refusal("<!DOCTYPE html><html>Sign in</html>"), HasSubstr("not a GGUF file"));
  for (const std::string& download :
       {std::string("\n<html>404</html>"), std::string(R"({"error": 1})"), std::string(99, '\0')})
    EXPECT_THAT(refusal(download), testing::AllOf(HasSubstr("download"), testing::Not(HasSubstr("convert"))));
  EXPECT_THAT(refusal("x"), HasSubstr("not a GGUF file"));
  EXPECT_THAT(refusal("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("git lfs pull"));
  EXPECT_THAT(refusal(sample({.version = 3 << 24}).bytes()), HasSubstr("big-endian"));
  EXPECT_THAT(refusal(sample({.version = 1}).bytes()), HasSubstr("version 1,"));
  EXPECT_THAT(refusal(sample({.version = 4}).bytes()), HasSubstr("version 4,"));
}

TEST(GgufHeader, RefusesAbsurdCountsByTheirLimits) {
  for (const std::uint64_t huge : {1ULL << 32, 1ULL << 61, ~0ULL}) {
    const auto with = [&](std::size_t offset) { return refusal(sample().bytes().replace(offset, 8, bytes_of(huge))); };
    EXPECT_THAT(with(8), HasSubstr("tensors, and the limit"));
    EXPECT_THAT(with(16), HasSubstr("keys, and the limit"));
    EXPECT_THAT(with(24), HasSubstr("name, and the limit"));
    EXPECT_THAT(refusal(GgufWriter().value("s", 8, bytes_of(huge)).bytes()), HasSubstr("limit of 256 MiB"));
    for (const std::uint32_t item : {0, 8, 9, 12}) {
      EXPECT_THAT(refusal(GgufWriter().value("a", array, array_of(item, huge)).bytes()), HasSubstr("limit of 256 MiB"));
    }
  }
}

TEST(GgufHeader, RefusesArraysNestedTooDeeply) {
  std::string nested = array_of(0, 0);
  for (int depth = 1; depth < max_array_nesting; ++depth) nested = array_of(array, 1, nested);
  EXPECT_EQ(refusal(GgufWriter().value("a", array, nested).bytes()), "");
  EXPECT_THAT(refusal(GgufWriter().value("a", array, array_of(array, 1, nested)).bytes()), HasSubstr("levels"));
}

TEST(GgufHeader, RefusesShapesThatCannotBe) {
  const auto with = [](std::uint32_t type, const std::vector<std::uint64_t>& extents) {
    return refusal(GgufWriter().tensor("t", type, extents, std::string(144, 'x')).bytes());
  };
  EXPECT_THAT(with(f32, {1, 1, 1, 1, 1}), HasSubstr("5 dimensions"));
  EXPECT_THAT(with(f32, {1ULL << 32, 1ULL << 32}), HasSubstr("2^59"));
  EXPECT_THAT(with(f32, {0, ~0ULL}), HasSubstr("2^59"));
  EXPECT_THAT(with(f32, {1ULL << 20, 1ULL << 20}), HasSubstr("cut short"));
  EXPECT_THAT(with(q4_k, {128, 2}), HasSubstr("not whole q4_k blocks"));
}

TEST(GgufHeader, RefusesUnknownValuesAndRepeatedKeys) {
  EXPECT_THAT(refusal(GgufWriter().value("k", 13, "").bytes()), HasSubstr("unknown type 13"));
  EXPECT_THAT(refusal(GgufWriter().u32("k", 1).u32("k", 2).bytes()), HasSubstr("'k' twice"));
}

TEST(GgufHeader, NeverPointsOutsideADamagedFile) {
  const auto original = sample().bytes();
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    auto file = original;
    for (int i = 0; i < 2; ++i) file[random() % 320] = static_cast<char>(random());
    if (!refusal(file).empty()) continue;
    ++accepted;
    const auto whole = std::as_bytes(std::span(file));
    const Header header(whole);
    for (const Tensor& tensor : header.tensors()) {
      if (tensor.bytes.empty()) continue;
      ASSERT_GE(tensor.bytes.data(), whole.data());
      ASSERT_LE(tensor.bytes.data() + tensor.bytes.size(), whole.data() + whole.size());
    }
  }
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace kiln::gguf
