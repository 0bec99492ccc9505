#include "ggml_abi/host.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "ggml_abi/arena.hpp"
#include "kiln/tensor.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

using text::cat;

void require(const abi::Functions& ggml, bool as_expected, std::string_view what) {
  if (!as_expected) decline_host(cat("this program's ggml ", ggml.version(), " has changed ", what));
}

/// ggml cannot be asked about a type that it lacks, and only those up to this one are in every version that kiln takes.
constexpr Format newest_sure_type = Format::nvfp4;

/// kiln's types have ggml's numbers.
bool agrees_on(const abi::Functions& ggml, Format format) {
  const auto type = static_cast<int>(format);
  const int length = block_length(format);
  return text::lower(ggml.type_name(type)) == name(format) && ggml.blck_size(type) == length &&
         ggml.type_size(type) == row_bytes(format, length);
}

void check_types(const abi::Functions& ggml) {
  for (const Format format : formats())
    require(ggml, format > newest_sure_type || agrees_on(ggml, format), cat("its type ", name(format)));
  const auto name_of = [&](Integer type) { return std::string_view(ggml.type_name(static_cast<int>(type))); };
  require(ggml, name_of(Integer::i32) == "i32" && name_of(Integer::i64) == "i64", "its types of integers");
}

/// Each field that kiln reads, against what ggml's own functions put there.
void check_tensors(const abi::Functions& ggml) {
  using Sizes = decltype(abi::Tensor::sizes);
  constexpr Sizes sizes{2, 3, 5, 7}, strides{4, 8, 24, 120};
  constexpr std::int64_t offset = 12;
  constexpr float factor = 2.5F;
  const Arena arena(ggml);
  abi::Tensor* leaf = arena.floats(sizes);
  require(ggml, ggml.get_name(leaf) == leaf->name.data(), "its tensors");

  abi::Tensor* view = ggml.view_1d(arena.context(), leaf, 1, offset);
  abi::Tensor* scaled = ggml.scale(arena.context(), view, factor);
  const abi::Tensor* sum = ggml.add(arena.context(), leaf, scaled);
  ggml.set_input(leaf);
  ggml.set_output(scaled);
  leaf->data = reinterpret_cast<std::byte*>(view);
  require(ggml,
          leaf->type == static_cast<int>(Format::f32) && leaf->sizes == sizes && leaf->strides == strides &&
              leaf->operation == abi::Tensor::leaf && ggml.get_data(leaf) == view &&
              leaf->flags == abi::Tensor::input_flag && scaled->flags == abi::Tensor::output_flag &&
              view->viewed == leaf && view->view_offset == offset &&
              std::bit_cast<float>(scaled->parameters[0]) == factor && sum->sources[0] == leaf &&
              sum->sources[1] == scaled,
          "its tensors");
}

abi::Functions checked_functions(const Lookup& lookup) {
  const abi::Functions ggml = find_functions(lookup);
  check_types(ggml);
  check_tensors(ggml);
  return ggml;
}

/// Returns whether a graph ends as kiln expects, so that its identity can be trusted.
bool check_graphs(const abi::Functions& ggml) {
  const Arena arena(ggml);
  abi::Tensor* x = arena.floats({1, 1, 1, 1});
  abi::Tensor* twice = ggml.add(arena.context(), x, x);
  abi::Tensor* thrice = ggml.add(arena.context(), twice, x);
  abi::Graph* graph = arena.graph(4);
  ggml.build_forward_expand(graph, thrice);

  // No pointer is followed before it is known to point into the context.
  const std::size_t slots = graph->slot_count;
  require(ggml,
          graph->node_count == 2 && graph->nodes == ggml.graph_nodes(graph) && arena.holds(graph->use_counts, slots) &&
              arena.holds(graph->slot_tensors, slots) && arena.holds(graph->occupied_slots, (slots + 31) / 32) &&
              use_count(*graph, *x) == 3 && use_count(*graph, *twice) == 1 && use_count(*graph, *thrice) == 0 &&
              (twice->flags & abi::Tensor::compute_flag) != 0,
          "its graphs");
  return static_cast<void*>(graph->nodes) == graph + 1 && graph->identity == 0;  // the nodes follow the structure
}

/// The CPU's properties show whether the fields are where kiln has them. Without them, only the size can be compared.
bool has_known_properties(const Host& host) {
  const std::size_t bytes = host.layout.device.properties_bytes;
  abi::Device* cpu = host.cpu();
  if (cpu == nullptr || bytes < sizeof(abi::Properties)) return bytes == sizeof(abi::Properties);
  std::vector<abi::Properties> room(bytes / sizeof(abi::Properties) + 1);
  host.ggml.backend_dev_get_props(cpu, room.data());
  const abi::Properties& found = room.front();
  return found.name == host.ggml.backend_dev_name(cpu) && found.description == host.ggml.backend_dev_description(cpu) &&
         found.kind == abi::DeviceKind::cpu && found.bus_id == nullptr && !found.asynchronous &&
         found.wraps_host_memory;
}

}  // namespace

Host::Host(const Lookup& lookup)
    : ggml(checked_functions(lookup)), layout(probe_layout(ggml)), has_identity_(check_graphs(ggml)) {
  require(ggml, has_known_properties(*this), "the properties of its devices");
}

bool Host::agrees_on_type_of(const abi::Tensor& tensor) const {
  const auto format = static_cast<Format>(tensor.type);
  return format <= newest_sure_type || agrees_on(ggml, format);
}

int Host::interface_version() const {
  // ggml has taken every backend that is registered, so any of them knows.
  for (abi::Device* device : devices()) {
    int version = 0;
    if (const abi::Registry* registry = ggml.backend_dev_backend_reg(device)) {
      std::memcpy(&version, registry, sizeof version);
      return version;
    }
  }
  // Version 3 came with an entry before this one.
  return layout.buffer_type.alignment.place == 2 ? 2 : 3;
}

std::vector<abi::Device*> Host::devices() const {
  const bool has_registry = ggml.backend_dev_count != nullptr && ggml.backend_dev_get != nullptr;
  std::vector<abi::Device*> all(has_registry ? ggml.backend_dev_count() : 0);
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = ggml.backend_dev_get(i);
  return all;
}

abi::Device* Host::cpu() const {
  const std::vector<abi::Device*> all = devices();
  const auto found = std::ranges::find(all, abi::DeviceKind::cpu, ggml.backend_dev_type);
  return found != all.end() ? *found : nullptr;
}

void Host::abort(const std::string& cause) const {
  ggml.abort("kiln", __LINE__, "%s", cause.c_str());
  std::abort();
}

int use_count(const abi::Graph& graph, const abi::Tensor& tensor) {
  if (graph.use_counts == nullptr || graph.slot_count == 0) return -1;
  const std::size_t home = (reinterpret_cast<std::uintptr_t>(&tensor) >> 4U) % graph.slot_count;
  for (std::size_t probes = 0; probes < graph.slot_count; ++probes) {
    const std::size_t slot = (home + probes) % graph.slot_count;
    if ((graph.occupied_slots[slot / 32] >> (slot % 32) & 1U) == 0) break;
    if (graph.slot_tensors[slot] == &tensor) return graph.use_counts[slot];
  }
  return -1;
}

}  // namespace kiln::ggml
