#include "cli/console.hpp"

#include <algorithm>
#include <array>

namespace kiln::cli {
namespace {

std::string format_number(const char* format, int decimals, double value) {
  std::array<char, 64> buffer{};
  std::snprintf(buffer.data(), buffer.size(), format, decimals, value);
  return buffer.data();
}

std::string filler(std::string_view text, std::size_t width) {
  return std::string(width - std::min(text.size(), width), ' ');
}

}  // namespace

void Console::write(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

void warn(std::string_view message) { Console::write(stderr, text::cat("kiln: warning: ", message, '\n')); }
void complain(std::string_view message) { Console::write(stderr, text::cat("kiln: error: ", message, '\n')); }

std::string fixed(double value, int decimals) { return format_number("%.*f", decimals, value); }
std::string scientific(double value) { return format_number("%.*e", 1, value); }
std::string pad_left(std::string_view text, std::size_t width) { return text::cat(filler(text, width), text); }
std::string pad_right(std::string_view text, std::size_t width) { return text::cat(text, filler(text, width)); }

std::string count_of(std::size_t count, std::string_view noun) {
  return text::cat(count, ' ', noun, count == 1 ? "" : "s");
}

}  // namespace kiln::cli
