// A ggml that kiln does not know is declined before any of its structures is touched.
#include "ggml/host.hpp"

#include <gmock/gmock.h>

#include <map>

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

/// Where a made-up ggml has its fields, in pointers.
struct Layout {
  std::size_t alignment_at, device_at, buffer_calls;
  std::size_t tensor_overhead = 368;
} layout;
std::array<void*, 20> buffer;

Host open_ggml(const Layout& its_layout) {
  layout = its_layout;
  const auto address = [](auto function) { return reinterpret_cast<void*>(+function); };
  const std::map<std::string_view, void*> functions{
      {"ggml_version", address([] { return "0.26.0"; })},
      {"ggml_tensor_overhead", address([] { return layout.tensor_overhead; })},
      {"ggml_backend_buft_get_device", address([](void** type) { return type[layout.device_at]; })},
      {"ggml_backend_buft_get_alignment",
       address([](std::size_t (**type)(void*)) { return type[layout.alignment_at](static_cast<void*>(type)); })},
      {"ggml_backend_buffer_init", address([](void* type, abi::BufferCalls, void* context, std::size_t) {
         buffer = {};
         buffer.at(layout.buffer_calls) = type;
         buffer.at(layout.buffer_calls + 1) = context;
         return &buffer;
       })}};
  return Host([&](const char* name) { return functions.contains(name) ? functions.at(name) : address([](void*) {}); });
}

TEST(GgmlHost, TellsTheGenerationsApartByTheirTables) {
  EXPECT_EQ(open_ggml({2, 6, 11}).generation(), abi::Generation::second);
  EXPECT_EQ(open_ggml({3, 8, 11}).generation(), abi::Generation::third);
  EXPECT_EQ(open_ggml({3, 8, 14}).generation(), abi::Generation::third);
}

TEST(GgmlHost, DeclinesAPatchedGgmlOfAKnownVersion) {
  for (const Layout& patched : {Layout{2, 7, 11}, {2, 6, 12}, {2, 6, 14}, {3, 8, 11, 376}}) {
    EXPECT_THAT([&] { open_ggml(patched); }, ThrowsMessage<Error>(HasSubstr("changed structures")));
  }
}

TEST(GgmlSwitches, TakeAnyLetterCaseAndRefuseAnUnknownWord) {
  const Switches switches = Switches::parse("No-Fusion, steps");
  EXPECT_TRUE(!switches.fuse && switches.capture && switches.list_steps && !switches.twice);
  EXPECT_THAT([] { Switches::parse("steps,fast"); }, ThrowsMessage<Error>(HasSubstr("'fast'")));
}

}  // namespace
}  // namespace kiln::ggml
