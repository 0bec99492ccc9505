#include "cli/program.hpp"

namespace kiln::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Explain : public ProgramTest {
 protected:
  static Arguments prompt(const Arguments& more) {
    Arguments line{"explain", "matmul", "--type", "Q4_K", "--n", "14336", "--k", "4096", "--m", "512"};
    line.insert(line.end(), more.begin(), more.end());
    return line;
  }
  [[nodiscard]] nlohmann::json plans(const Arguments& more) const { return report(prompt(more)).at("plans"); }
};

TEST_F(Explain, EachTargetGetsItsOwnRungAndTheReasonsAgainstOthers) {
  const auto all = plans({"--target", "90,12.0"});
  ASSERT_THAT(column(all, "target"), ElementsAre("sm_90a", "sm_120a"));
  EXPECT_NE(all[0].at("chosen").at("name"), all[1].at("chosen").at("name"));
  EXPECT_THAT(column(all[1].at("rejected"), "reason"), Contains(HasSubstr("wgmma")));
  EXPECT_THAT(kiln(prompt({"--target", "120"})).out, HasSubstr(all[1].at("chosen").at("name").get<std::string>()));
}

TEST_F(Explain, TheChosenRungFitsSmpboAndRejectionsGiveTheNumber) {
  const auto plan = plans({"--target", "90", "--smpbo", "28 KiB"}).at(0);
  EXPECT_LE(plan.at("chosen").at("shared_bytes"), 28672);
  EXPECT_THAT(column(plan.at("rejected"), "reason"), Contains(HasSubstr("28672")));
}

TEST_F(Explain, ThePrecisionOptionBeatsItsVariable) {
  variables_["KILN_PRECISION"] = "fp4";
  const Arguments line{"explain", "matmul", "--type", "mxfp4", "--n",      "4096",
                       "--k",     "4096",   "--m",    "512",   "--target", "120"};
  EXPECT_EQ(report(line).at("plans")[0].at("chosen").at("precision"), "fp4");
  Arguments bounded = line;
  bounded.insert(bounded.end(), {"--precision", "F16"});
  EXPECT_EQ(report(bounded).at("plans")[0].at("chosen").at("precision"), "f16");
}

TEST_F(Explain, RefusesShapesThatCannotBe) {
  const auto with = [](const char* columns, const char* tokens) {
    return Arguments{"explain", "matmul", "--type", "q4_k", "--n",      "8",
                     "--k",     columns,  "--m",    tokens, "--target", "86"};
  };
  expect_failure(with("100", "1"), 2, "256");
  expect_failure(with("256", "0"), 2, "--m takes a whole number");
  expect_failure(with("99999999999999999999", "1"), 2, "--k takes a whole number");
  expect_failure(prompt({"--target", "86", "--experts", "8"}), 2, "--used");
  expect_failure(prompt({"--target", "86", "--experts", "8", "--used", "9"}), 2, "from 1 to 8");
}

TEST_F(Explain, AProfileGivesThePlanOfItsGpuHoweverItIsSaved) {
  const auto expected = plans({"--target", "86", "--smpbo", "40000"});
  for (const std::string text : {
           R"({"gpus": [{"name": "A10", "capability": 86, "smpbo": 40000, "tensor_cores": true, "index": 0}]})",
           R"([{"capability": "sm_86", "smpbo": 40000}])",
           "\xEF\xBB\xBF{\r\n\"capability\": 8.6,\r\n\"smpbo\": 40000\r\n}\r\n\r\n",
       }) {
    write("gpu.json", text);
    const auto found = plans({"--profile", "gpu.json"});
    EXPECT_EQ(found.at(0).at("chosen"), expected.at(0).at("chosen")) << text;
    EXPECT_EQ(found.at(0).at("smpbo"), 40000) << text;
  }
}

TEST_F(Explain, AProfileMayBeOfAGpuNewerThanTheProgram) {
  write("gpu.json", R"({"capability": 150, "smpbo": 101376, "tensor_cores": true})");
  EXPECT_THAT(plans({"--profile", "gpu.json"}).at(0).at("chosen").at("name").get<std::string>(),
              Not(HasSubstr("wgmma")));
}

TEST_F(Explain, ABadProfileIsNamedWithItsFault) {
  const std::map<std::string, std::string> faults{
      {"", "parse error"},
      {R"({"gpus": []})", "lists no GPU"},
      {R"({"smpbo": 1})", "capability"},
      {R"({"capability": "all"})", "one GPU"},
      {R"({"capability": 86, "smpbo": -1})", "smpbo"},
      {R"({"capability": 86, "smpbo": 99999999999})", "smpbo"},
      {R"({"capability": 86, "driver_version": 7})", "driver_version"},
      {R"({"capability": 86, "tensor_cores": "yes"})", "boolean"},
      {std::string(100000, '[') + std::string(100000, ']'), "capability"},
      {std::string(2 << 20, ' '), "gpu.json"},
  };
  for (const auto& [text, fault] : faults) {
    write("gpu.json", text);
    expect_failure(prompt({"--profile", "gpu.json"}), 1, fault);
  }
}

TEST_F(Explain, AProfileIsNotSilentlyMisread) {
  const auto chosen = [&](const char* profile) {
    write("gpu.json", profile);
    return plans({"--profile", "gpu.json"}).at(0).at("chosen").at("name");
  };
  EXPECT_EQ(chosen(R"({"capability": "7.5", "name": "GTX 1660"})"),
            chosen(R"({"capability": 75, "tensor_cores": false})"));
  EXPECT_EQ(chosen(R"({"capability": 90, "driver_version": 580})"),
            chosen(R"({"capability": 90, "driver_version": 13000})"));
  write("gpu.json", R"({"capability": "7.5", "tensor_core": false})");
  EXPECT_THAT(kiln(prompt({"--profile", "gpu.json"})).err, HasSubstr("\"tensor_core\" is ignored"));
}

TEST_F(Explain, TakesCMakesWordsForTargets) {
  EXPECT_THAT(column(plans({"--target", "all-major"}), "target"),
              testing::AllOf(Contains("sm_80"), Contains("sm_90a"), testing::Not(Contains("sm_86"))));
  expect_failure(prompt({"--target", "86,native"}), 2, "name no target");
}

}  // namespace
}  // namespace kiln::test
