#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/format.hpp"
#include "platform/text.hpp"

/// Options' values as people type them. What makes no sense throws invalid_argument, naming the option.
namespace kiln::cli {

template <class... Parts>
[[noreturn]] void wrong_usage(const Parts&... parts) {
  throw Error(ErrorCode::invalid_argument, text::cat(parts...));
}

/// The items of every use of an option, separated by commas, semicolons or blanks.
std::vector<std::string> items_of(std::string_view option, const std::vector<std::string>& lists);

int parse_count(std::string_view option, std::string_view text, int least = 1, int most = INT32_MAX);
std::vector<int> parse_counts(std::string_view option, const std::vector<std::string>& lists);

/// "49152", "48K" or "48 KiB".
int parse_bytes(std::string_view option, std::string_view text);

/// "all" stands for every format.
std::vector<Format> parse_formats(std::string_view option, const std::vector<std::string>& lists);

/// Many programs take "-" for standard input or output, so it must not become a file's name.
void refuse_dash(std::string_view file);

}  // namespace kiln::cli
