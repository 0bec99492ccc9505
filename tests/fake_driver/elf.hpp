// The parts of a 64-bit ELF file that the fake driver reads. Windows has no <elf.h>.
#pragma once

#include <cstdint>

namespace kiln::fake::elf {

struct Header {
  char magic[4];
  std::uint8_t width, order, format_version, abi, abi_version, padding[7];
  std::uint16_t type, machine;
  std::uint32_t version;
  std::uint64_t entry, segments_offset, sections_offset;
  std::uint32_t flags;
  std::uint16_t bytes, segment_bytes, segments, section_bytes, sections, names_section;
};

struct Section {
  std::uint32_t name, type;
  std::uint64_t flags, address, offset, size;
  std::uint32_t link, info;
  std::uint64_t alignment, item_bytes;
};

struct Symbol {
  std::uint32_t name;
  std::uint8_t info, other;
  std::uint16_t section;
  std::uint64_t value, size;

  [[nodiscard]] bool is_variable() const { return (info & 15) == 1; }
};

}  // namespace kiln::fake::elf
