#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "platform/scratch.hpp"

namespace kiln::test {

using Arguments = std::vector<std::string>;

struct Finished {
  int status = 0;
  std::string out;
  std::string err;

  /// Throws unless standard output is exactly one document.
  [[nodiscard]] nlohmann::json json() const;
};

/// Runs the kiln program in a scratch folder, with an empty cache and none of the caller's KILN_ variables.
class ProgramTest : public testing::Test {
 protected:
  /// Standard error goes to `err_path`, if that is given.
  [[nodiscard]] Finished kiln(const Arguments& arguments, const std::string& err_path = "") const;

  /// Adds --json, and expects status 0.
  [[nodiscard]] nlohmann::json report(Arguments arguments) const;

  /// Expects this status and these words on standard error.
  void expect_failure(const Arguments& arguments, int status, const std::string& words) const;

  void write(const std::string& file, std::string_view text) const { platform::test::write(folder_ / file, text); }
  [[nodiscard]] std::string read(const std::string& file) const { return platform::test::read(folder_ / file); }

  /// Makes the program use this NVRTC of those that ./test installs. False if it is not there.
  [[nodiscard]] bool use_nvrtc(const std::string& version);

  platform::test::Scratch folder_;
  std::map<std::string, std::string> variables_{{"KILN_CACHE_DIR", folder_ / "cache"}};
};

/// The values of one member of each item.
std::vector<std::string> column(const nlohmann::json& items, const std::string& key);

}  // namespace kiln::test
