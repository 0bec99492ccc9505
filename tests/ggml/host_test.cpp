// kiln's checks of the ggml at hand. A later version is played by a real one, some of whose functions are replaced.
#include "ggml_abi/host.hpp"

#include <gmock/gmock.h>

#include <cstring>
#include <map>

#include "ggml/switches.hpp"
#include "kiln/error.hpp"
#include "kiln/format.hpp"
#include "platform/library.hpp"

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

TEST(GgmlHost, DeclinesOldVersionsAndNamesThoseThatWork) {
  for (const char* other : {"0.9.5", "0.11.1", "", "unknown", "0.12"}) {
    EXPECT_THAT([&] { open_ggml(other); },
                ThrowsMessage<Error>(AllOf(HasSubstr(std::string("ggml '") + other + "'"), HasSubstr("b9222"))));
  }
}

TEST(GgmlHost, DeclinesAGgmlThatLacksAFunction) {
  EXPECT_THAT([] { open_ggml(nullptr); }, ThrowsMessage<Error>(HasSubstr("no ggml_version")));
  EXPECT_THAT([] { open_ggml("0.12.0"); }, ThrowsMessage<Error>(HasSubstr("no ggml_abort")));
}

abi::Functions real;

/// Calls the entry at a place of a table.
template <class... Arguments>
void call(const void* table, std::size_t place, Arguments... arguments) {
  reinterpret_cast<void (*)(Arguments...)>(static_cast<void* const*>(table)[place])(arguments...);
}

struct Release {
  const char* name;
  const char* library;
  int interface;
  bool has_lists;
};

class RealGgml : public testing::TestWithParam<Release> {
 protected:
  void SetUp() override {
    if (!library_) GTEST_SKIP() << "llama.cpp " << GetParam().name << " is not installed";
    real = open().ggml;
  }

  Host open() const {
    return Host([&](const char* name) {
      return replaced_.contains(name) ? replaced_.at(name) : reinterpret_cast<void*>(library_.function<void()>(name));
    });
  }

  template <class Function>
  void replace(std::string_view name, Function function) {
    replaced_[name] = reinterpret_cast<void*>(+function);
  }

  void expect_declined_for(const char* what) {
    EXPECT_THAT([&] { open(); }, ThrowsMessage<Error>(HasSubstr(std::string("has changed ") + what)));
    replaced_.clear();
  }

 private:
  platform::Library library_{std::filesystem::path(KILN_HOSTS_DIR) / GetParam().library};
  std::map<std::string_view, void*> replaced_;
};

TEST_P(RealGgml, HasTheEntriesOfItsHeader) {
  const Host host = open();
  EXPECT_EQ(host.interface_version(), GetParam().interface);
  EXPECT_EQ(host.layout.buffer.write.place, 4);
  EXPECT_EQ(host.layout.buffer.write_rows.place, 6);
  EXPECT_EQ(host.layout.buffer.read_rows.place, 7);
  EXPECT_EQ(host.layout.backend.compute.place, 13);
  EXPECT_EQ(host.layout.device.supports.place, 9);
  const abi::BufferLayout& buffer = host.layout.buffer;
  for (const auto& place : {buffer.write_list.place, buffer.read_list.place, buffer.copy_list.place})
    EXPECT_EQ(place.has_value(), GetParam().has_lists);
  abi::Graph graph{};
  graph.identity = 7;
  EXPECT_EQ(host.identity_of(graph), 7);
}

TEST_P(RealGgml, IsAcceptedAsALaterVersionWhoseEntriesHaveMoved) {
  replace("ggml_version", [] { return "1.7.0"; });
  replace("ggml_backend_synchronize", [](abi::Backend* backend) { call(backend, 30, backend); });
  EXPECT_EQ(open().layout.backend.synchronize.place, 30);
}

TEST_P(RealGgml, MayDropTheCopiesOfOneTensorIfItHasThoseOfLists) {
  replace("ggml_backend_tensor_set", [](abi::Tensor* tensor, const void* from, std::size_t offset, std::size_t bytes) {
    call(tensor->buffer, real.backend_tensor_set_n != nullptr ? 11 : 10, tensor->buffer, &tensor, &from, &offset,
         &bytes, std::size_t{1});
  });
  if (!GetParam().has_lists) return expect_declined_for("its buffers");
  const abi::BufferLayout layout = open().layout.buffer;
  EXPECT_FALSE(layout.write.place);
  EXPECT_EQ(layout.write_list.place, 11);
}

TEST_P(RealGgml, IsDeclinedIfACallGetsOtherArguments) {
  replace("ggml_backend_graph_compute_async",
          [](abi::Backend* backend, abi::Graph* graph) { call(backend, 13, backend, std::size_t{0}, graph); });
  expect_declined_for("its backends");
  replace("ggml_backend_event_free", [](abi::Event* event) { call(event->context, 13, event->context, event); });
  expect_declined_for("its events");
}

TEST_P(RealGgml, MayGiveANewTypeNumberToAnotherFormat) {
  abi::Tensor tensor{};
  tensor.type = static_cast<int>(Format::q1_0);
  EXPECT_TRUE(open().agrees_on_type_of(tensor));
  replace("ggml_type_name",
          [](int type) { return type == static_cast<int>(Format::q1_0) ? "other" : real.type_name(type); });
  EXPECT_FALSE(open().agrees_on_type_of(tensor));
}

TEST_P(RealGgml, IsDeclinedIfAStructureHasChanged) {
  replace("ggml_get_name", [](const abi::Tensor* tensor) { return tensor->name.data() + 8; });
  expect_declined_for("its tensors");
  replace("ggml_set_output", [](abi::Tensor* tensor) { tensor->flags |= 32; });
  expect_declined_for("its tensors");
  replace("ggml_type_size", [](int type) { return real.type_size(type) + (type == 12 ? 2 : 0); });
  expect_declined_for("its type q4_k");
  replace("ggml_build_forward_expand", [](abi::Graph* graph, abi::Tensor* result) {
    real.build_forward_expand(graph, result);
    graph->use_counts = reinterpret_cast<std::int32_t*>(graph->slot_count);
  });
  expect_declined_for("its graphs");
  replace("ggml_backend_dev_get_props", [](abi::Device* device, abi::Properties* properties) {
    real.backend_dev_get_props(device, properties);
    std::memset(properties + 1, 0, sizeof(void*));
  });
  expect_declined_for("the properties");
}

INSTANTIATE_TEST_SUITE_P(Releases, RealGgml,
                         testing::Values(Release{"b9222", "llama.cpp-b9222/lib/libggml-base.so", 2, false},
                                         Release{"1_0", "llama.cpp-1.0/bin/libggml-base.so", 3, true}),
                         [](const auto& test) { return test.param.name; });

TEST(GgmlSwitches, TakeAnyLetterCaseAndRefuseAnUnknownWord) {
  const Switches switches = Switches::parse("No-Fusion, steps, Decline=Mul_Mat");
  EXPECT_TRUE(!switches.fuse && switches.capture && switches.list_steps && !switches.twice);
  EXPECT_TRUE(switches.declines("MUL_MAT") && !switches.declines("ADD"));
  EXPECT_THAT([] { Switches::parse("steps,fast"); }, ThrowsMessage<Error>(HasSubstr("'fast'")));
}

}  // namespace
}  // namespace kiln::ggml
