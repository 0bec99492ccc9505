#include "fake_driver/image.hpp"

#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

#include "fake_driver/elf.hpp"

namespace kiln::fake {
namespace {

std::string word_after(std::string_view text, std::string_view marker) {
  const auto at = text.find(marker);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + marker.size());
  return std::string(text.substr(0, text.find_first_of(" ,(\n")));
}

int release_in(std::string_view text) {
  const std::string release = word_after(text, "tools, release ");
  return 1000 * std::stoi(release) + 10 * std::stoi(release.substr(release.find('.') + 1));
}

void read_ptx(std::string_view text, Image& image) {
  image.target = "compute_" + word_after(text, ".target sm_");
  image.compiler = release_in(text);
  for (auto at = text.find(".entry "); at != std::string_view::npos; at = text.find(".entry ", at + 1)) {
    image.static_shared_bytes[word_after(text.substr(at), ".entry ")] = 0;
  }
}

void read_cubin(const char* bytes, Image& image) {
  const auto& header = *reinterpret_cast<const elf::Header*>(bytes);
  if (header.abi_version == 7) {  // the header holds the architecture, the suffix and the release
    image.target = "sm_" + std::to_string(header.flags & 0xff) + ((header.flags & 0x800) != 0 ? "a" : "");
    image.compiler = static_cast<int>(header.version / 10 * 1000 + header.version % 10 * 10);
  } else {  // a note holds the assembler's command line
    const std::string_view all(bytes, header.sections_offset);
    image.target = word_after(all, "-arch ");
    image.compiler = release_in(all);
  }
  const auto* sections = reinterpret_cast<const elf::Section*>(bytes + header.sections_offset);
  for (int i = 0; i < header.sections; ++i) {
    const std::string name = bytes + sections[header.names_section].offset + sections[i].name;
    if (name.starts_with(".text.")) image.static_shared_bytes.emplace(name.substr(6), 0);
    if (name == ".symtab") {
      const auto* symbols = reinterpret_cast<const elf::Symbol*>(bytes + sections[i].offset);
      for (const elf::Symbol& symbol : std::span(symbols, sections[i].size / sizeof(elf::Symbol))) {
        if (symbol.is_variable())
          image.variable_bytes[bytes + sections[sections[i].link].offset + symbol.name] = symbol.size;
      }
    }
    if (name.starts_with(".nv.shared.")) {
      // From Hopper on, the section begins with 1 KiB that the system reserves.
      const int reserved = std::stoi(image.target.substr(3)) >= 90 && sections[i].size >= 1024 ? 1024 : 0;
      image.static_shared_bytes[name.substr(11)] = static_cast<int>(sections[i].size) - reserved;
    }
  }
}

}  // namespace

Image::Image(const void* bytes) {
  const auto* text = static_cast<const char*>(bytes);
  if (std::strncmp(text, "\177ELF", 4) == 0) {
    read_cubin(text, *this);
  } else {
    read_ptx(text, *this);
  }
}

CUresult Image::load_on(int capability, int driver_version) const {
  const int architecture = std::stoi(target.substr(target.find('_') + 1));
  const bool fits = target.ends_with('a') ? architecture == capability : architecture <= capability;
  if (target.starts_with("compute_")) {
    if (compiler > driver_version) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    return fits ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
  }
  if (compiler / 1000 > driver_version / 1000) return CUDA_ERROR_INVALID_IMAGE;
  return fits && architecture / 10 == capability / 10 ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

}  // namespace kiln::fake
