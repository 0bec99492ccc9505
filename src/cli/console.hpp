#pragma once

#include <cstddef>
#include <cstdio>
#include <string>
#include <string_view>

#include "platform/text.hpp"

namespace kiln::cli {

/// Standard output, for people. With --json it prints nothing.
class Console {
 public:
  explicit Console(bool quiet) : quiet_(quiet) {}

  template <class... Parts>
  void line(const Parts&... parts) const {
    if (!quiet_) write(stdout, text::cat(parts..., '\n'));
  }

  static void write(std::FILE* stream, std::string_view text);

 private:
  bool quiet_;
};

/// These go to standard error, with or without --json.
void warn(std::string_view message);
void complain(std::string_view message);

std::string fixed(double value, int decimals);
std::string scientific(double value);
std::string pad_left(std::string_view text, std::size_t width);
std::string pad_right(std::string_view text, std::size_t width);

/// "1 kernel", "2 kernels".
std::string count_of(std::size_t count, std::string_view noun);

}  // namespace kiln::cli
