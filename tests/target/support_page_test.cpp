// The tables of docs/gpus.md are made here. When one differs, the failure shows the text to paste.
#include <gtest/gtest.h>

#include "platform/file.hpp"
#include "platform/text.hpp"
#include "target/features.hpp"
#include "target/gpus.hpp"

namespace kiln::target {
namespace {

using text::cat;

std::string_view describe(Evidence evidence) {
  switch (evidence) {
    case Evidence::run:
      return "run on it";
    case Evidence::through_ptx:
      return "run through PTX on Hopper";
    case Evidence::compiled:
      break;
  }
  return "only compiled";
}

void expect_on_page(const std::string& table) {
  const std::string page = platform::read_file(KILN_DOCS_DIR "/gpus.md", 1 << 20);
  EXPECT_NE(page.find("\n" + table + "\n"), std::string::npos) << "docs/gpus.md should have:\n" << table;
}

TEST(SupportPage, ListsTheGpusOfTheTable) {
  std::string table =
      "| Target | Generation | For example | smpbo, KiB | NVRTC | Kernels were |\n|---|---|---|---|---|---|\n";
  for (const Architecture& gpu : architectures()) {
    table += cat("| `", exact_target(gpu.capability).name(), "` | ", gpu.generation, " | ", gpu.examples, " | ",
                 gpu.smpbo_kib, " | ", version_name(gpu.first_compiler),
                 gpu.last_compiler != 0 ? " to " + version_name(gpu.last_compiler) : " or later", " | ",
                 describe(gpu.evidence), " |\n");
  }
  expect_on_page(table);
}

TEST(SupportPage, ListsTheFeaturesOfTheTable) {
  std::string table = "| Feature | Targets | First NVRTC | Needs tensor cores |\n|---|---|---|---|\n";
  for (const FeatureRule& rule : feature_rules()) {
    table += cat("| `", rule.name, "` | ", targets_with(rule), " | ",
                 rule.first_compiler != 0 ? version_name(rule.first_compiler) : "any", " | ",
                 rule.needs_tensor_cores ? "yes" : "no", " |\n");
  }
  expect_on_page(table);
}

}  // namespace
}  // namespace kiln::target
