#include "ggml/host.hpp"

#include <cstdio>
#include <optional>
#include <utility>

#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

using text::cat;
using Version = std::pair<int, int>;

constexpr Version oldest{0, 12};
constexpr Version newest{1, 0};
constexpr std::size_t object_header_bytes = 32;

[[noreturn]] void decline(std::string_view cause) {
  throw Error(ErrorCode::refused, cat(cause, "; kiln works with the unmodified ggml ", oldest.first, '.', oldest.second,
                                      " to ", newest.first, '.', newest.second, ", as in llama.cpp from b9222 on"));
}

template <class Function>
Function* find(const Lookup& lookup, const char* name) {
  void* address = lookup(name);
  if (address == nullptr) decline(cat("this program's ggml has no ", name));
  return reinterpret_cast<Function*>(address);
}

template <class Function>
void find(const Lookup& lookup, const char* name, Function*& function) {
  function = find<Function>(lookup, name);
}

bool is_known(std::string_view version) {
  const auto parts = text::split(version, '.');
  if (parts.size() < 3) return false;
  const Version found{text::parse_number<int>(parts[0]).value_or(-1), text::parse_number<int>(parts[1]).value_or(-1)};
  return found >= oldest && found <= newest;
}

template <std::size_t Place>
std::size_t own_place(void* /*type*/) {
  return Place;
}

// The tables change between two raises of the version, so ggml is asked where it looks: each entry of a made-up table
// answers with its own place.
std::optional<abi::Generation> probe_buffer_types(const Lookup& lookup) {
  using Entry = std::size_t (*)(void*);
  std::array<Entry, 12> table{own_place<0>, own_place<1>, own_place<2>, own_place<3>, own_place<4>,  own_place<5>,
                              own_place<6>, own_place<7>, own_place<8>, own_place<9>, own_place<10>, own_place<11>};
  const std::size_t alignment = find<std::size_t(void*)>(lookup, "ggml_backend_buft_get_alignment")(table.data());
  const void* device = find<void*(void*)>(lookup, "ggml_backend_buft_get_device")(table.data());
  const auto fits = [&](std::size_t alignment_at, std::size_t device_at) {
    return alignment == alignment_at / sizeof(Entry) &&
           device == reinterpret_cast<void*>(table.at(device_at / sizeof(Entry)));
  };
  using Type = abi::BufferType;
  if (fits(offsetof(Type::Second, alignment), offsetof(Type::Second, device))) return abi::Generation::second;
  if (fits(offsetof(Type::Third, alignment), offsetof(Type::Third, device))) return abi::Generation::third;
  return std::nullopt;
}

template <class Table>
Table table_of(const abi::BufferTypeCalls& calls, abi::Device* device) {
  Table table{};
  table.name = calls.name;
  table.allocate = calls.allocate;
  table.alignment = calls.alignment;
  table.tensor_bytes = calls.tensor_bytes;
  table.is_host = calls.is_host;
  table.device = device;
  return table;
}

}  // namespace

HostLog::HostLog(const Lookup& lookup) : write_(reinterpret_cast<decltype(write_)>(lookup("ggml_log_internal"))) {}

void HostLog::operator()(abi::Level level, std::string_view text) const {
  const std::string line = cat("kiln: ", text, '\n');
  if (write_ != nullptr) {
    write_(level, "%s", line.c_str());
  } else {
    std::fputs(line.c_str(), stderr);
  }
}

Host::Host(const Lookup& lookup) : log(lookup) {
  const std::string_view version = find<const char*()>(lookup, "ggml_version")();
  if (!is_known(version)) decline(cat("this program has ggml '", version, "'"));
  const std::string patched = cat("this program's ggml ", version, " has changed structures");

  find(lookup, "ggml_op_desc", operation_name_);
  find(lookup, "ggml_nbytes", tensor_bytes_);
  find(lookup, "ggml_backend_buffer_init", new_buffer_);
  find(lookup, "ggml_backend_cpu_buffer_type", cpu_buffer_type_);
  find(lookup, "ggml_backend_buft_alloc_buffer", allocate_);
  const auto free_buffer = find<void(abi::Buffer*)>(lookup, "ggml_backend_buffer_free");

  const auto generation = probe_buffer_types(lookup);
  const std::size_t tensor_bytes = find<std::size_t()>(lookup, "ggml_tensor_overhead")() - object_header_bytes;
  if (!generation || tensor_bytes != sizeof(abi::Tensor)) decline(patched);
  generation_ = *generation;

  abi::BufferType type{};
  abi::Buffer* sample = new_buffer(&type, {}, this, 0);
  const auto ends_after = [&](std::size_t table_bytes) {
    buffer_calls_ = table_bytes;
    return fields(sample).type == &type && fields(sample).context == this;
  };
  const bool known = ends_after(offsetof(abi::BufferCalls, list_copies)) ||
                     (generation_ == abi::Generation::third && ends_after(sizeof(abi::BufferCalls)));
  if (!known) decline(patched);  // ggml would look for a call in the sample to free it, so it stays
  free_buffer(sample);
}

abi::BufferType Host::buffer_type(const abi::BufferTypeCalls& calls, abi::Device* device) const {
  if (generation_ == abi::Generation::second) return {.second = table_of<abi::BufferType::Second>(calls, device)};
  return {.third = table_of<abi::BufferType::Third>(calls, device)};
}

abi::Buffer* Host::new_buffer(abi::BufferType* type, const abi::BufferCalls& calls, void* context,
                              std::size_t bytes) const {
  return new_buffer_(type, calls, context, bytes);
}

abi::Buffer* Host::new_cpu_buffer(std::size_t bytes) const { return allocate_(cpu_buffer_type_(), bytes); }

const abi::BufferFields& Host::fields(const abi::Buffer* buffer) const {
  return *reinterpret_cast<const abi::BufferFields*>(reinterpret_cast<const std::byte*>(buffer) + buffer_calls_);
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
