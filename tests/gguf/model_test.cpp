#include "gguf/model.hpp"

#include <gmock/gmock.h>

#include "gguf/writer.hpp"
#include "kiln/error.hpp"
#include "platform/scratch.hpp"

namespace kiln::gguf {
namespace {

using test::GgufWriter;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class GgufModel : public testing::Test {
 protected:
  /// Counted from 0, and holding one tensor that is named after it.
  std::filesystem::path write_part(std::uint16_t number, std::uint16_t count) {
    GgufWriter writer;
    if (number == 0) writer.string("general.architecture", "qwen3moe").u32("qwen3moe.expert_used_count", 8);
    writer.u16("split.no", number).u16("split.count", count).tensor(std::to_string(number), 0, {1}, "abcd");
    auto file = folder_ / ("my model-0000" + std::to_string(number + 1) + "-of-0000" + std::to_string(count) + ".gguf");
    writer.save(file);
    return file;
  }

  static std::vector<std::string> names_in(const std::filesystem::path& file) {
    const Model model(file);
    std::vector<std::string> names;
    for (const Tensor& tensor : model.tensors()) names.emplace_back(tensor.name);
    return names;
  }

  static void expect_refusal(const std::filesystem::path& file, const testing::Matcher<std::string>& message) {
    EXPECT_THAT([&] { names_in(file); }, testing::ThrowsMessage<Error>(message));
  }

  platform::test::Scratch folder_;
};

TEST_F(GgufModel, AnyPartOpensAWholeSplitModel) {
  for (const auto& part : {write_part(0, 3), write_part(1, 3), write_part(2, 3)}) {
    EXPECT_THAT(names_in(part), ElementsAre("0", "1", "2"));
    EXPECT_EQ(Model(part).parameter("expert_used_count"), 8);
  }
}

TEST_F(GgufModel, AMergedFileIsNotSplit) { EXPECT_THAT(names_in(write_part(0, 0)), ElementsAre("0")); }

TEST_F(GgufModel, NamesAMissingPart) {
  write_part(2, 3);
  expect_refusal(write_part(0, 3), HasSubstr("my model-00002-of-00003.gguf is missing"));
}

TEST_F(GgufModel, SaysWhatARenamedPartMustBeCalled) {
  rename(write_part(0, 2), folder_ / "model.gguf");
  expect_refusal(folder_ / "model.gguf", HasSubstr("ends in -00001-of-00002.gguf"));
}

TEST_F(GgufModel, RefusesAPartInAnothersPlace) {
  const auto first = write_part(0, 2);
  copy_file(first, folder_ / "my model-00002-of-00002.gguf");
  expect_refusal(first, AllOf(HasSubstr("00002-of-00002"), HasSubstr("not the part that its name says")));
  expect_refusal(write_part(2, 2), HasSubstr("part 3 of 2"));
}

TEST_F(GgufModel, NamesTheFileInEveryError) {
  platform::test::write(folder_ / "empty.gguf", "");
  expect_refusal(folder_ / "empty.gguf", AllOf(HasSubstr("empty.gguf"), HasSubstr("is empty")));
  expect_refusal(folder_ / "absent.gguf", HasSubstr("absent.gguf"));
  expect_refusal(folder_.path(), HasSubstr(folder_.path().string()));
}

TEST_F(GgufModel, ReachesTensorsPastFourGibibytes) {
  const auto file = folder_ / "large.gguf";
  const auto header = GgufWriter().tensor("large", 0, {1 << 16, 1 << 15}, "").bytes();
  platform::test::write(file, header);
  resize_file(file, header.size() + (8ULL << 30));
  const Model model(file);
  EXPECT_EQ(model.tensors().front().bytes.size(), 8ULL << 30);
  EXPECT_EQ(model.tensors().front().bytes.back(), std::byte{0});
}

}  // namespace
}  // namespace kiln::gguf
