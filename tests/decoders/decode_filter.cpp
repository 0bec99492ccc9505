// Lets decoders_test.py reach the library. With a format's name, turns blocks on standard input into floats on
// standard output. With none, lists every tensor type: number, name, block length and bytes, and whether it decodes.
#include <algorithm>
#include <cstdio>
#include <exception>
#include <vector>

#include "gguf/type.hpp"
#include "kiln/format.hpp"

namespace {

void list_types() {
  for (const auto& type : kiln::gguf::types()) {
    const bool decodes = std::ranges::count(kiln::formats(), static_cast<kiln::Format>(type.number)) > 0;
    std::printf("%u %s %d %d %d\n", type.number, kiln::gguf::type_name(type.number).c_str(), type.block_length,
                type.block_bytes, decodes ? 1 : 0);
  }
}

void decode_input(kiln::Format format) {
  constexpr std::size_t batch = 100;
  const std::size_t length = kiln::block_length(format);
  const std::size_t bytes = kiln::row_bytes(format, kiln::block_length(format));
  std::vector<std::byte> blocks(batch * bytes);
  std::vector<float> values(batch * length);
  while (const std::size_t count = std::fread(blocks.data(), bytes, batch, stdin)) {
    kiln::decode(format, std::span(blocks).first(count * bytes), std::span(values).first(count * length));
    std::fwrite(values.data(), sizeof(float), count * length, stdout);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 1) {
    decode_input(kiln::parse_format(argv[1]));
  } else {
    list_types();
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
