#include "target/target.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "target/features.hpp"
#include "target/gpus.hpp"

namespace kiln::target {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::vector<int> capabilities(std::string_view list) {
  std::vector<int> numbers;
  for (const Profile& profile : parse_targets(list)) numbers.push_back(profile.capability);
  return numbers;
}

TEST(Targets, AreReadAsPeopleTypeThem) {
  for (const char* name : {"sm_86", "86", "8.6", "SM_86", "sm86", "compute_86", " 8.6+PTX\r\n", "86-real"}) {
    EXPECT_THAT(capabilities(name), ElementsAre(86)) << name;
  }
  EXPECT_THAT(capabilities("SM_90A; 12.0,sm_100f 75,,90"), ElementsAre(90, 120, 100, 75));
  EXPECT_EQ(capabilities("ALL,86").size(), architectures().size());
}

TEST(Targets, AnUnknownOneListsWhatIsKnown) {
  for (const char* name : {"sm_99", "hopper", "8", "8.60", "-86", ""}) {
    EXPECT_THAT([&] { parse_targets(name); },
                ThrowsMessage<Error>(AllOf(HasSubstr(name), HasSubstr("sm_35"), HasSubstr("sm_121"))));
  }
}

TEST(Features, AreReadInAnyCaseAndAnUnknownOneListsWhatIsKnown) {
  EXPECT_EQ(parse_feature(" CP.Async"), Feature::cp_async);
  EXPECT_EQ(parse_feature("block-scaled-mma"), Feature::block_scaled_mma);
  for (const FeatureRule& rule : feature_rules()) EXPECT_EQ(parse_feature(name(rule.feature)), rule.feature);
  EXPECT_THAT([] { parse_feature("warp"); }, ThrowsMessage<Error>(HasSubstr("wgmma")));
}

TEST(Drivers, AreNamedByReleaseOrByCudaVersion) {
  EXPECT_EQ(parse_driver_version("470"), 11040);
  EXPECT_EQ(parse_driver_version("R570.86.10"), 12080);
  EXPECT_EQ(parse_driver_version("537.13"), 12020);
  EXPECT_EQ(parse_driver_version("12.8"), 12080);
  EXPECT_EQ(parse_driver_version("13"), 13000);
  EXPECT_EQ(parse_driver_version("12040"), 12040);
  for (const char* bad : {"", "new", "390", "10.2", "12.x"}) EXPECT_THROW(parse_driver_version(bad), Error) << bad;
}

TEST(TensorCores, OnlyTheNameTellsOnTuring) {
  for (const char* card : {"NVIDIA GeForce GTX 1650 Ti", "GeForce MX450", "NVIDIA T1000 8GB", "Quadro T2000"}) {
    EXPECT_FALSE(has_tensor_cores(75, card)) << card;
  }
  for (const char* card : {"Tesla T4", "NVIDIA T4G", "NVIDIA GeForce RTX 2060", "Quadro RTX 4000"}) {
    EXPECT_TRUE(has_tensor_cores(75, card)) << card;
  }
}

TEST(ChoosingATarget, PrefersTheSuffixThenTheFamilyThenALowerCubinThenPtx) {
  const auto chosen = [](int capability, const Abilities& compiler) {
    const auto target = choose_target({capability, capability, 0}, compiler);
    return target ? target->name() : "none";
  };
  EXPECT_EQ(chosen(103, {12090, {90, 100, 101, 103}}), "sm_103a");
  EXPECT_EQ(chosen(103, {12090, {90, 100, 101}}), "sm_100f");
  EXPECT_EQ(chosen(103, {12080, {90, 100, 101}}), "sm_100");
  EXPECT_EQ(chosen(103, {12000, {89, 90}}), "compute_90");
  EXPECT_EQ(chosen(107, {13040, {100, 103, 107}}), "sm_107a");
  EXPECT_EQ(chosen(109, {13090, {100, 103, 109}}), "sm_109");
  EXPECT_EQ(chosen(35, {12000, {50, 90}}), "none");
}

TEST(ChoosingATarget, ItsNameReadsBack) {
  for (const char* name : {"sm_35", "sm_90a", "sm_100f", "compute_75"})
    EXPECT_EQ(Target::parse(name).value().name(), name);
  EXPECT_FALSE(Target::parse("sm_90z"));
}

}  // namespace
}  // namespace kiln::target
