#include <fcntl.h>
#include <unistd.h>

#include "cli/model.hpp"
#include "cli/program.hpp"

namespace kiln::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Warm : public ProgramTest {
 protected:
  /// The quickest warm-up that there is: one kernel, from a record.
  void record_one_kernel() {
    write("k.cu", "__global__ void one(float* y) { *y = 1; }\n");
    variables_["KILN_RECORD"] = "record";
    ASSERT_EQ(kiln({"compile", "k.cu", "--target", "86"}).status, 0);
    variables_.erase("KILN_RECORD");
  }
};

TEST_F(Warm, AModelIsCompiledOnceAndThenPassesTheCheck) {
  small_model().save(folder_ / "model.gguf");
  const Arguments warm{"warm", "--model", "model.gguf", "--target", "86"};
  const Arguments check{"warm", "--model", "model.gguf", "--target", "86", "--check"};
  expect_failure(check, 1, "the cache lacks");

  const auto cold = report(warm);
  EXPECT_GT(cold.at("compiled"), 0);
  EXPECT_EQ(cold.at("cached"), 0);
  EXPECT_TRUE(cold.at("skipped_targets").empty());
  EXPECT_THAT(cold.at("skipped_types"), ElementsAre("q8_1"));

  const auto again = report(warm);
  EXPECT_EQ(again.at("compiled"), 0);
  EXPECT_EQ(again.at("cached"), cold.at("compiled"));
  expect_failure(check, 0, "no kernels for q8_1");
}

TEST_F(Warm, AModelNeedsItsLayersAndEachOfItsHeadSizesHoweverTheFileGivesThem) {
  const auto missing = [&](const GgufWriter& model, const std::string& kv_types = "f16") {
    model.save(folder_ / "model.gguf");
    return kiln({"warm", "--model", "model.gguf", "--kv-type", kv_types, "--target", "86", "--check"}).out;
  };
  const auto has_size = [](const std::string& size) { return HasSubstr("(f16, head size " + size + ")"); };

  const auto implied = small_model().u32("test.embedding_length", 1024).u32("test.attention.head_count", 8);
  EXPECT_THAT(missing(implied), AllOf(HasSubstr("rope"), has_size("128"), Not(has_size("64")), Not(has_size("256"))));
  EXPECT_THAT(missing(small_model().u32("test.attention.key_length", 256).u32("test.attention.key_length_swa", 64)),
              AllOf(has_size("64"), Not(has_size("128")), has_size("256")));
  EXPECT_THAT(
      missing(small_model().u32("test.vision.embedding_length", 288).u32("test.vision.attention.head_count", 4)),
      AllOf(has_size("128"), Not(has_size("64"))));
  EXPECT_THAT(missing(implied, "q8_0,f16"), AllOf(HasSubstr("(q8_0 and f16,"), HasSubstr("(f16 and q8_0,")));

  small_model().u32("test.block_count", 2).save(folder_ / "model.gguf");
  EXPECT_THAT(kiln({"warm", "--model", "model.gguf", "--target", "86", "--check"}).out,
              AllOf(HasSubstr("rope"), has_size("64"), has_size("128"), has_size("256")));
}

TEST_F(Warm, AModelOfAnUnknownArchitectureNeedsTheLayersOfAll) {
  small_model().u32("test.block_count", 2).save(folder_ / "model.gguf");
  EXPECT_THAT(kiln({"warm", "--model", "model.gguf", "--target", "86", "--check"}).out,
              AllOf(HasSubstr("delta net"), HasSubstr("selective scan"), HasSubstr("convolution"), HasSubstr("top k"),
                    HasSubstr("indexer"), HasSubstr("head size 576")));
}

TEST_F(Warm, ATargetThatNoCompilerServesIsSkippedUnlessStrict) {
  if (!use_nvrtc("13.0")) GTEST_SKIP() << "needs NVRTC 13.0, which ./test installs";
  record_one_kernel();
  const auto document = report({"warm", "--replay", "record", "--target", "35,", "89"});
  EXPECT_EQ(document.at("compiled"), 1);
  EXPECT_THAT(document.at("skipped_targets"), ElementsAre("sm_35"));
  expect_failure({"warm", "--replay", "record", "--target", "35,89", "--strict"}, 3, "11.8");
  expect_failure({"warm", "--replay", "record", "--target", "35"}, 3, "11.8");
  write("two.json", R"([{"capability": 70, "name": "first"}, {"capability": 70, "name": "second"}])");
  expect_failure({"warm", "--replay", "record", "--profile", "two.json"}, 3, "sm_70");
}

TEST_F(Warm, FailsIfTheCacheCannotBeWritten) {
  record_one_kernel();
  variables_["KILN_CACHE_DIR"] = folder_ / "k.cu/cache";
  expect_failure({"warm", "--replay", "record", "--target", "86"}, 1, "the cache lacks 1 kernel");
}

TEST_F(Warm, ABadModelIsNamedWithItsFault) {
  write("cut.gguf", small_model().bytes().substr(0, 5000));
  expect_failure({"warm", "--model", "cut.gguf", "--target", "86"}, 1, "cut short");
  GgufWriter().tensor("w", 9, {32, 2}, std::string(72, '\0')).save(folder_ / "q8_1.gguf");
  expect_failure({"warm", "--model", "q8_1.gguf", "--target", "86"}, 1, "q8_1");
}

TEST_F(Warm, TheProgressBarShowsOnlyOnATerminal) {
  record_one_kernel();
  EXPECT_EQ(kiln({"warm", "--replay", "record", "--target", "80"}).err, "");

  const platform::Descriptor terminal(posix_openpt(O_RDWR | O_NOCTTY));
  if (!terminal || unlockpt(terminal.get()) != 0) GTEST_SKIP() << "needs a pseudo-terminal";
  const Finished finished = kiln({"warm", "--replay", "record", "--target", "89", "--json"}, ptsname(terminal.get()));
  EXPECT_EQ(finished.json().at("compiled"), 1);
  std::string shown;
  for (char byte = 0; ::read(terminal.get(), &byte, 1) == 1;) shown += byte;
  EXPECT_THAT(shown, HasSubstr("####] 1/1"));
}

}  // namespace
}  // namespace kiln::test
