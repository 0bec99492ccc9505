#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::test {

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

inline std::string gguf_string(std::string_view text) { return bytes_of<std::uint64_t>(text.size()).append(text); }

/// Writes GGUF files, right or wrong, from the format's specification.
struct GgufWriter {
  std::uint32_t version = 3;
  std::size_t alignment = 32;
  std::vector<std::string> pairs{};
  std::vector<std::string> tensors{};
  std::string data{};

  GgufWriter& value(std::string_view key, std::uint32_t type, const std::string& encoded) {
    pairs.push_back(gguf_string(key) + bytes_of(type) + encoded);
    return *this;
  }
  GgufWriter& u16(std::string_view key, std::uint16_t number) { return value(key, 2, bytes_of(number)); }
  GgufWriter& u32(std::string_view key, std::uint32_t number) { return value(key, 4, bytes_of(number)); }
  GgufWriter& string(std::string_view key, std::string_view text) { return value(key, 8, gguf_string(text)); }

  GgufWriter& tensor(std::string_view name, std::uint32_t type, const std::vector<std::uint64_t>& extents,
                     const std::string& contents) {
    data = padded(data);
    std::string entry = gguf_string(name) + bytes_of(static_cast<std::uint32_t>(extents.size()));
    for (const auto extent : extents) entry += bytes_of(extent);
    tensors.push_back(entry + bytes_of(type) + bytes_of<std::uint64_t>(data.size()));
    data += contents;
    return *this;
  }

  [[nodiscard]] std::string padded(std::string text) const {
    text.resize((text.size() + alignment - 1) / alignment * alignment);
    return text;
  }

  [[nodiscard]] std::string bytes() const {
    std::string header =
        "GGUF" + bytes_of(version) + bytes_of<std::uint64_t>(tensors.size()) + bytes_of<std::uint64_t>(pairs.size());
    for (const auto& pair : pairs) header += pair;
    for (const auto& entry : tensors) header += entry;
    return padded(header) + data;
  }

  void save(const std::filesystem::path& file) const { std::ofstream(file, std::ios::binary) << bytes(); }
};

}  // namespace kiln::test
