#include "gguf/header.hpp"

#include <bit>
#include <cstring>

#include "gguf/type.hpp"
#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::gguf {
namespace {

static_assert(std::endian::native == std::endian::little);

enum class ValueType : std::uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  throw Error(ErrorCode::bad_file, text::cat(parts...));
}

template <class... Parts>
[[noreturn]] void reject_damaged(const Parts&... parts) {
  reject(parts..., "; the file is damaged, so download or convert it again");
}

void check_limit(std::uint64_t count, std::uint64_t limit, std::string_view what) {
  if (count > limit) reject_damaged("it claims ", count, ' ', what, ", and the limit is ", limit);
}

class Cursor {
 public:
  explicit Cursor(std::span<const std::byte> bytes) : bytes_(bytes) {}

  [[nodiscard]] std::size_t position() const { return position_; }

  /// Refuses a count of items that cannot fit, before any time or memory is spent on them.
  void expect(std::uint64_t count, std::size_t item_bytes) const {
    if (count > (max_header_bytes - position_) / item_bytes) {
      reject_damaged("its header claims more than the limit of ", max_header_bytes >> 20, " MiB");
    }
    if (count * item_bytes > bytes_.size() - position_) {
      reject("it ends inside its header, after ", bytes_.size(), " bytes; the file is cut short, so download it again");
    }
  }

  std::span<const std::byte> take(std::uint64_t count, std::size_t item_bytes = 1) {
    expect(count, item_bytes);
    const auto taken = bytes_.subspan(position_, count * item_bytes);
    position_ += taken.size();
    return taken;
  }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view characters(std::uint64_t count) {
    return {reinterpret_cast<const char*>(take(count).data()), count};
  }
  std::string_view string() { return characters(read<std::uint64_t>()); }

  std::string_view name() {
    const auto length = read<std::uint64_t>();
    check_limit(length, max_name_bytes, "bytes for a name");
    return characters(length);
  }

 private:
  std::span<const std::byte> bytes_;
  std::size_t position_ = 0;
};

void check_signature(Cursor& cursor, std::size_t file_bytes) {
  if (file_bytes == 0) reject("it is empty; download it again");
  const auto start = Cursor(cursor).characters(std::min<std::size_t>(file_bytes, 64));
  if (start.starts_with("version https://git-lfs"))
    reject("it is a Git LFS pointer; fetch the model with `git lfs pull`");
  if (start.find_first_not_of('\0') == std::string_view::npos)
    reject("it begins with zeros, as an unfinished download does; download it again");
  if (const std::string_view words = text::trim(start.substr(start.starts_with("\xEF\xBB\xBF") ? 3 : 0));
      start.find('\0') == std::string_view::npos && (words.starts_with('<') || words.starts_with('{'))) {
    reject("it is not a GGUF file but a web page or JSON, such as a server's error; download the .gguf file itself");
  }
  if (!std::string_view("GGUF").starts_with(start.substr(0, 4))) {
    reject("it is not a GGUF file; convert the model with llama.cpp's convert_hf_to_gguf.py");
  }
  cursor.take(4);
  const auto version = cursor.read<std::uint32_t>();
  if (version != 0 && version % (1U << 24) == 0) {
    reject("it is a big-endian GGUF file; convert it with gguf-convert-endian, from the gguf Python package");
  }
  if (version != 2 && version != 3) {
    reject("it is of GGUF version ", version, ", and kiln reads versions 2 and 3; convert the model again");
  }
}

/// The fewest bytes that a value takes: all of them, for a number.
std::size_t least_bytes(ValueType type) {
  constexpr std::array<std::size_t, 13> sizes{1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};
  const auto number = static_cast<std::uint32_t>(type);
  if (number >= sizes.size()) reject_damaged("its metadata has a value of the unknown type ", number);
  return sizes[number];
}

void skip_values(Cursor& cursor, ValueType type, std::uint64_t count, int nesting) {
  cursor.expect(count, least_bytes(type));
  if (type == ValueType::string) {
    for (std::uint64_t i = 0; i < count; ++i) cursor.string();
  } else if (type == ValueType::array) {
    check_limit(nesting + 1, max_array_nesting, "levels of arrays");
    for (std::uint64_t i = 0; i < count; ++i) {
      const auto item_type = cursor.read<ValueType>();
      skip_values(cursor, item_type, cursor.read<std::uint64_t>(), nesting + 1);
    }
  } else {
    cursor.take(count, least_bytes(type));
  }
}

Tensor read_shape(Cursor& cursor) {
  Tensor tensor;
  tensor.name = cursor.name();
  const auto dimensions = cursor.read<std::uint32_t>();
  check_limit(dimensions, tensor.extents.size(), "dimensions for a tensor");
  // Leaves room for the eight bytes of the widest element.
  std::uint64_t room = std::uint64_t{1} << 59;
  for (std::uint32_t i = 0; i < dimensions; ++i) {
    const auto extent = cursor.read<std::uint64_t>();
    if (extent > room) reject_damaged("tensor '", tensor.name, "' claims more than 2^59 elements");
    room /= std::max<std::uint64_t>(extent, 1);
    tensor.extents[i] = static_cast<std::int64_t>(extent);
  }
  tensor.type = cursor.read<std::uint32_t>();
  return tensor;
}

std::span<const std::byte> locate(const Tensor& tensor, std::uint64_t offset, std::span<const std::byte> data) {
  const auto type = find_type(tensor.type);
  if (!type) return {};
  const auto [columns, rows, matrices, batches] = tensor.extents;
  if (columns % type->block_length != 0) {
    reject_damaged("tensor '", tensor.name, "' has rows of ", columns, ", which are not whole ", type->name,
                   " blocks of ", type->block_length);
  }
  const std::uint64_t bytes = columns / type->block_length * type->block_bytes * rows * matrices * batches;
  if (offset > data.size() || bytes > data.size() - offset) {
    reject("tensor '", tensor.name, "' needs ", bytes, " bytes at offset ", offset, ", but the data ends at ",
           data.size(), "; the file is cut short, so download it again");
  }
  return data.subspan(offset, bytes);
}

}  // namespace

Header::Header(std::span<const std::byte> file) {
  Cursor cursor(file);
  check_signature(cursor, file.size());
  const auto tensor_count = cursor.read<std::uint64_t>();
  const auto key_count = cursor.read<std::uint64_t>();
  check_limit(tensor_count, max_tensors, "tensors");
  check_limit(key_count, max_keys, "metadata keys");

  for (std::uint64_t i = 0; i < key_count; ++i) {
    const auto key = cursor.name();
    const auto start = cursor.position();
    skip_values(cursor, cursor.read<ValueType>(), 1, 0);
    if (!values_.emplace(key, file.subspan(start, cursor.position() - start)).second) {
      reject_damaged("it has the key '", key, "' twice");
    }
  }

  std::vector<std::uint64_t> offsets;
  for (std::uint64_t i = 0; i < tensor_count; ++i) {
    tensors_.push_back(read_shape(cursor));
    offsets.push_back(cursor.read<std::uint64_t>());
  }

  const auto alignment = static_cast<std::uint64_t>(integer("general.alignment").value_or(32));
  if (!std::has_single_bit(alignment)) reject_damaged("its alignment, ", alignment, ", is not a power of two");
  const auto data = file.subspan(std::min(file.size(), (cursor.position() + alignment - 1) / alignment * alignment));
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    if (offsets[i] % alignment != 0) reject_damaged("tensor '", tensors_[i].name, "' is not aligned to ", alignment);
    tensors_[i].bytes = locate(tensors_[i], offsets[i], data);
  }
}

std::optional<std::int64_t> Header::integer(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return std::nullopt;
  Cursor value(found->second);
  switch (value.read<ValueType>()) {
    case ValueType::u8:
      return value.read<std::uint8_t>();
    case ValueType::i8:
      return value.read<std::int8_t>();
    case ValueType::u16:
      return value.read<std::uint16_t>();
    case ValueType::i16:
      return value.read<std::int16_t>();
    case ValueType::u32:
      return value.read<std::uint32_t>();
    case ValueType::i32:
      return value.read<std::int32_t>();
    case ValueType::u64:
    case ValueType::i64:
      return value.read<std::int64_t>();
    default:
      return std::nullopt;
  }
}

std::optional<std::string_view> Header::string(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return std::nullopt;
  Cursor value(found->second);
  if (value.read<ValueType>() != ValueType::string) return std::nullopt;
  return value.string();
}

}  // namespace kiln::gguf
