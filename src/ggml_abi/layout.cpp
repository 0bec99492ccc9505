// ggml's public functions do little but pass their arguments on to an entry of a table. Here they are given made-up
// tables, in which each entry notes its own place and what it was given.
#include "ggml_abi/layout.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "ggml_abi/arena.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

using Word = std::uintptr_t;
constexpr std::size_t most_arguments = 8;  // an entry that got fewer reads spare registers, and its caller's frame

struct Visit {
  std::size_t place;
  std::array<Word, most_arguments> arguments;
};

// An entry is a plain function, so it has no other place to leave its visit.
thread_local std::vector<Visit>* visits = nullptr;

/// What every entry returns: true, a size that is large enough, and a pointer that is not null.
constexpr Word answer = 0x1001;

template <std::size_t Place>
Word note_visit(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h) {
  visits->push_back({Place, {a, b, c, d, e, f, g, h}});
  return answer;
}

template <std::size_t... Places>
abi::Table noting_table(std::index_sequence<Places...> /*places*/) {
  return {{reinterpret_cast<void*>(note_visit<Places>)...}};
}

template <class Object = abi::Table>
Object made_up() {
  return {noting_table(std::make_index_sequence<abi::Table::capacity>())};
}

/// What an entry must be given. With no value: anything.
struct Argument {
  Argument() = default;
  Argument(const void* pointer) : value(reinterpret_cast<Word>(pointer)) {}
  Argument(std::size_t number) : value(number) {}

  std::optional<Word> value;
};
using Arguments = std::initializer_list<Argument>;

// Numbers that could not stand for each other.
constexpr std::size_t some_offset = 8, some_bytes = 20, some_index = 3, one = 1;

class Prober {
 public:
  explicit Prober(const abi::Functions& ggml) : ggml_(ggml), arena_(ggml) {}

  abi::Layout layout() {
    abi::Layout layout;
    probe(layout.buffer_type);
    probe(layout.buffer);
    probe(layout.backend);
    probe(layout.device);
    probe(layout.registry);
    return layout;
  }

 private:
  /// Sets the entry if `dispatch` calls just one, and with these arguments.
  template <class Signature, class Dispatch>
  static bool look_for(abi::Call<Signature>& entry, const Arguments& expected, const Dispatch& dispatch) {
    std::vector<Visit> seen;
    visits = &seen;
    dispatch();
    visits = nullptr;
    const auto agrees = [](const Argument& wanted, Word given) { return wanted.value.value_or(given) == given; };
    if (seen.size() == 1 && std::equal(expected.begin(), expected.end(), seen[0].arguments.begin(), agrees))
      entry.place = seen[0].place;
    return entry.place.has_value();
  }

  void require(bool found, std::string_view what) const {
    if (!found) decline_host(text::cat("this program's ggml ", ggml_.version(), " has changed ", what));
  }

  /// For a function that passes just its own arguments on.
  template <class Signature, class Function, class... Given>
  void find(std::string_view what, abi::Call<Signature>& entry, Function* function, Given... given) const {
    require(look_for(entry, {given...}, [&] { function(given...); }), what);
  }

  /// `value` is what ggml has read from a made-up table.
  template <class T>
  void find_field(std::string_view what, abi::Entry<T>& entry, const void* value) const {
    const abi::Table table = made_up();
    const auto found = std::ranges::find(table.words, value);
    require(found != table.words.end(), what);
    entry.place = found - table.words.begin();
  }

  void probe(abi::BufferTypeLayout& layout) {
    constexpr std::string_view what = "its buffer types";
    find(what, layout.name, ggml_.backend_buft_name, &type_);
    find(what, layout.allocate, ggml_.backend_buft_alloc_buffer, &type_, some_bytes);
    find(what, layout.alignment, ggml_.backend_buft_get_alignment, &type_);
    find(what, layout.tensor_bytes, ggml_.backend_buft_get_alloc_size, &type_, from_);
    find(what, layout.is_host, ggml_.backend_buft_is_host, &type_);
    find_field(what, layout.device, ggml_.backend_buft_get_device(&type_));
  }

  void probe(abi::BufferLayout& layout) {
    constexpr std::string_view what = "its buffers";
    abi::Buffer* buffer = ggml_.backend_buffer_init(&type_, made_up(), &layout, answer);
    const auto* words = reinterpret_cast<void* const*>(buffer);
    layout.context = std::find(words, words + abi::Table::capacity, &layout) - words;
    require(layout.context < abi::Table::capacity && ggml_.backend_buffer_get_type(buffer) == &type_, what);
    from_->buffer = to_->buffer = buffer;

    find(what, layout.base, ggml_.backend_buffer_get_base, buffer);
    find(what, layout.place_tensor, ggml_.backend_buffer_init_tensor, buffer, to_);
    require(look_for(layout.clear, {buffer}, [&] { ggml_.backend_buffer_clear(buffer, 0); }), what);
    require(look_for(layout.fill, {buffer, to_, {}, some_offset, some_bytes},
                     [&] { ggml_.backend_tensor_memset(to_, 0, some_offset, some_bytes); }),
            what);
    probe_copies(layout, buffer);
    require((layout.write.place || layout.write_list.place) && (layout.read.place || layout.read_list.place), what);
    find(what, layout.free, ggml_.backend_buffer_free, buffer);
    from_->buffer = to_->buffer = nullptr;
  }

  /// Where ggml lacks one form, its function goes to the other's entry, whose arguments do not agree.
  void probe_copies(abi::BufferLayout& layout, abi::Buffer* buffer) {
    void* data = &layout;
    look_for(layout.write, {buffer, to_, data, some_offset, some_bytes},
             [&] { ggml_.backend_tensor_set(to_, data, some_offset, some_bytes); });
    look_for(layout.read, {buffer, from_, data, some_offset, some_bytes},
             [&] { ggml_.backend_tensor_get(from_, data, some_offset, some_bytes); });
    if (ggml_.backend_buffer_copy_tensor != nullptr)
      look_for(layout.copy, {buffer, from_, to_}, [&] { ggml_.backend_buffer_copy_tensor(from_, to_); });

    const std::size_t rows = 2, stride = 24, host_stride = 28;
    if (ggml_.backend_tensor_set_2d != nullptr) {
      look_for(layout.write_rows, {buffer, to_, data, some_offset, some_bytes, rows, stride, host_stride},
               [&] { ggml_.backend_tensor_set_2d(to_, data, some_offset, some_bytes, rows, stride, host_stride); });
    }
    if (ggml_.backend_tensor_get_2d != nullptr) {
      look_for(layout.read_rows, {buffer, from_, data, some_offset, some_bytes, rows, stride, host_stride},
               [&] { ggml_.backend_tensor_get_2d(from_, data, some_offset, some_bytes, rows, stride, host_stride); });
    }

    const std::size_t start = 0;
    if (ggml_.backend_tensor_set_n != nullptr) {
      look_for(layout.write_list, {buffer, &to_, {}, &some_offset, &some_bytes, one},
               [&] { ggml_.backend_tensor_set_n(&to_, data, &some_offset, &some_bytes, &start, one); });
    }
    if (ggml_.backend_tensor_get_n != nullptr) {
      look_for(layout.read_list, {buffer, &from_, {}, &some_offset, &some_bytes, one},
               [&] { ggml_.backend_tensor_get_n(&from_, data, &some_offset, &some_bytes, &start, one); });
    }
    if (ggml_.backend_tensor_copy_n != nullptr)
      look_for(layout.copy_list, {buffer, &from_, &to_, one}, [&] { ggml_.backend_tensor_copy_n(&from_, &to_, one); });
  }

  void probe(abi::BackendLayout& layout) {
    constexpr std::string_view what = "its backends";
    auto backend = made_up<abi::Backend>(), other = made_up<abi::Backend>();
    abi::Event event{&device_, nullptr};
    void* data = &layout;
    find_field(what, layout.guid, ggml_.backend_guid(&backend));
    find_field(what, layout.device, ggml_.backend_get_device(&backend));
    find(what, layout.name, ggml_.backend_name, &backend);
    find(what, layout.free, ggml_.backend_free, &backend);
    find(what, layout.synchronize, ggml_.backend_synchronize, &backend);
    find(what, layout.compute, ggml_.backend_graph_compute_async, &backend, arena_.graph(1));
    find(what, layout.write, ggml_.backend_tensor_set_async, &backend, to_, data, some_offset, some_bytes);
    find(what, layout.read, ggml_.backend_tensor_get_async, &backend, from_, data, some_offset, some_bytes);
    find(what, layout.copy, ggml_.backend_tensor_copy_async, &other, &backend, from_, to_);
    find(what, layout.wait, ggml_.backend_event_wait, &backend, &event);
    require(look_for(layout.record, {&backend, &event}, [&] { ggml_.backend_event_record(&event, &backend); }), what);
  }

  void probe(abi::DeviceLayout& layout) {
    constexpr std::string_view what = "its devices";
    std::size_t free = 0, total = 0;
    find_field(what, layout.registry, ggml_.backend_dev_backend_reg(&device_));
    find(what, layout.name, ggml_.backend_dev_name, &device_);
    find(what, layout.description, ggml_.backend_dev_description, &device_);
    find(what, layout.memory, ggml_.backend_dev_memory, &device_, &free, &total);
    find(what, layout.kind, ggml_.backend_dev_type, &device_);
    find(what, layout.open, ggml_.backend_dev_init, &device_, static_cast<const char*>("options"));
    find(what, layout.buffer_type, ggml_.backend_dev_buffer_type, &device_);
    find(what, layout.host_buffer_type, ggml_.backend_dev_host_buffer_type, &device_);
    find(what, layout.supports, ggml_.backend_dev_supports_op, &device_, from_);
    find(what, layout.reaches, ggml_.backend_dev_supports_buft, &device_, &type_);
    find(what, layout.worth_uploading, ggml_.backend_dev_offload_op, &device_, from_);

    // ggml clears the properties before it asks for them, which shows their size.
    alignas(abi::Properties) std::array<std::uint8_t, 16 * sizeof(abi::Properties)> bytes{};
    bytes.fill(1);
    find(what, layout.properties, ggml_.backend_dev_get_props, &device_, reinterpret_cast<abi::Properties*>(&bytes));
    layout.properties_bytes = std::ranges::count(bytes, 0);

    // If ggml looked for an event's device anywhere else, it would come to the decoy.
    auto decoy = made_up<abi::Device>();
    std::array<abi::Event, 4> events{};
    events.fill({&decoy, &decoy});
    abi::Event* event = &(events[0] = {&device_, &decoy});
    find(what, layout.new_event, ggml_.backend_event_new, &device_);
    require(look_for(layout.free_event, {&device_, event}, [&] { ggml_.backend_event_free(event); }) &&
                look_for(layout.synchronize_event, {&device_, event}, [&] { ggml_.backend_event_synchronize(event); }),
            "its events");
  }

  void probe(abi::RegistryLayout& layout) const {
    constexpr std::string_view what = "its registries";
    auto registry = made_up<abi::Registry>();
    find(what, layout.name, ggml_.backend_reg_name, &registry);
    find(what, layout.device_count, ggml_.backend_reg_dev_count, &registry);
    find(what, layout.device, ggml_.backend_reg_dev_get, &registry, some_index);
    require(std::min({*layout.name.place, *layout.device_count.place, *layout.device.place}) > 0, what);
  }

  /// ggml wants it to have an address, but nothing is read there.
  abi::Tensor* placed_tensor() {
    abi::Tensor* tensor = arena_.floats({16, 1, 1, 1});
    tensor->data = reinterpret_cast<std::byte*>(this);
    return tensor;
  }

  const abi::Functions& ggml_;
  Arena arena_;
  abi::BufferType type_ = made_up<abi::BufferType>();
  abi::Device device_ = made_up<abi::Device>();
  abi::Tensor* from_ = placed_tensor();
  abi::Tensor* to_ = placed_tensor();
};

}  // namespace

abi::Layout probe_layout(const abi::Functions& ggml) { return Prober(ggml).layout(); }

}  // namespace kiln::ggml
