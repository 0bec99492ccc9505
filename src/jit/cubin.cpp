#include "jit/cubin.hpp"

#include <cstdint>

#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;

/// A little-endian number; bytes past the end read as zeros.
template <class Number>
Number number_at(std::string_view bytes, uint64_t offset) {
  uint64_t number = 0;
  for (std::size_t i = 0; i < sizeof(Number) && offset < bytes.size() && i < bytes.size() - offset; ++i)
    number |= uint64_t{static_cast<unsigned char>(bytes[offset + i])} << (8 * i);
  return static_cast<Number>(number);
}

std::string_view part_of(std::string_view bytes, uint64_t offset, uint64_t size) {
  return offset < bytes.size() ? bytes.substr(offset, size) : std::string_view();
}

std::string_view name_at(std::string_view names, uint32_t offset) {
  names = part_of(names, offset, -1);
  return names.substr(0, names.find('\0'));
}

struct Section {
  std::string_view bytes;
  uint64_t size = 0;  ///< shared memory has a size, but no bytes
};

/// Of a 64-bit ELF file, by name.
std::map<std::string_view, Section> sections_of(std::string_view elf) {
  constexpr int table_field = 0x28, count_field = 0x3c, names_field = 0x3e, header_bytes = 64;
  constexpr int offset_field = 0x18, size_field = 0x20;
  const std::string_view table = part_of(elf, number_at<uint64_t>(elf, table_field), -1);
  const auto section = [&](uint64_t index) {
    const auto size = number_at<uint64_t>(table, index * header_bytes + size_field);
    return Section{part_of(elf, number_at<uint64_t>(table, index * header_bytes + offset_field), size), size};
  };
  const std::string_view names = section(number_at<uint16_t>(elf, names_field)).bytes;
  std::map<std::string_view, Section> sections;
  for (uint64_t i = 0; i < number_at<uint16_t>(elf, count_field); ++i)
    sections[name_at(names, number_at<uint32_t>(table, i * header_bytes))] = section(i);
  return sections;
}

}  // namespace

std::map<std::string_view, Resources> resources_in(std::string_view cubin, int architecture) {
  if (!cubin.starts_with("\177ELF")) return {};
  auto sections = sections_of(cubin);
  std::map<std::string_view, Resources> all;
  for (const auto& [name, section] : sections) {
    constexpr std::string_view code = ".text.";
    if (!name.starts_with(code)) continue;
    const std::string_view symbol = name.substr(code.size());
    const auto shared = sections.find(text::cat(".nv.shared.", symbol));
    constexpr uint64_t reserved = 1024;  // from Hopper on, the system's part comes first
    const uint64_t size = shared != sections.end() ? shared->second.size : 0;
    all[symbol].static_shared_bytes = static_cast<int>(architecture >= 90 && size >= reserved ? size - reserved : size);
  }

  // Each record of .nv.info is a format, an attribute and 16 bits. In the sized format those give the length of what
  // follows, which for these attributes is a symbol's index and a value.
  constexpr std::uint8_t sized = 4, registers = 0x2f, stack_bytes = 0x12;
  constexpr uint64_t symbol_bytes = 24;
  const std::string_view info = sections[".nv.info"].bytes, symbols = sections[".symtab"].bytes;
  for (uint64_t at = 0; at < info.size(); at += 4) {
    if (number_at<std::uint8_t>(info, at) != sized) continue;
    const auto attribute = number_at<std::uint8_t>(info, at + 1);
    const auto name = number_at<uint32_t>(symbols, number_at<uint32_t>(info, at + 4) * symbol_bytes);
    if (const auto kernel = all.find(name_at(sections[".strtab"].bytes, name)); kernel != all.end()) {
      if (attribute == registers) kernel->second.registers = number_at<int>(info, at + 8);
      if (attribute == stack_bytes) kernel->second.local_bytes = number_at<int>(info, at + 8);
    }
    at += number_at<uint16_t>(info, at + 2);
  }
  return all;
}

}  // namespace kiln::jit
