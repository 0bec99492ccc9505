// A ggml that kiln does not know is declined before any of its structures is touched.
#include "ggml/host.hpp"

#include <gmock/gmock.h>

#include "ggml/switches.hpp"
#include "kiln/error.hpp"

namespace kiln::ggml {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

const char* version = nullptr;

void open_ggml(const char* its_version) {
  version = its_version;
  const Host host([](std::string_view name) {
    return name == "ggml_version" && version != nullptr ? reinterpret_cast<void*>(+[] { return version; }) : nullptr;
  });
}

TEST(GgmlHost, DeclinesOtherVersionsAndNamesThoseThatWork) {
  for (const char* other : {"0.9.5", "0.11.1", "1.1.0", "2.0.0", "", "unknown", "0.12"}) {
    EXPECT_THAT([&] { open_ggml(other); },
                ThrowsMessage<Error>(AllOf(HasSubstr(std::string("ggml '") + other + "'"), HasSubstr("b9222"))));
  }
}

TEST(GgmlHost, DeclinesAGgmlThatLacksAFunction) {
  EXPECT_THAT([] { open_ggml(nullptr); }, ThrowsMessage<Error>(HasSubstr("no ggml_version")));
  EXPECT_THAT([] { open_ggml("0.12.0"); }, ThrowsMessage<Error>(HasSubstr("no ggml_op_desc")));
}

TEST(GgmlSwitches, TakeAnyLetterCaseAndRefuseAnUnknownWord) {
  const Switches switches = Switches::parse("No-Fusion, steps");
  EXPECT_TRUE(!switches.fuse && switches.capture && switches.list_steps && !switches.twice);
  EXPECT_THAT([] { Switches::parse("steps,fast"); }, ThrowsMessage<Error>(HasSubstr("'fast'")));
}

}  // namespace
}  // namespace kiln::ggml
