#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace kiln::cli {

/// One line of standard error, redrawn in place and wiped at the end. It shows only on a terminal.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(std::size_t done, std::size_t total, std::string_view label) const;

 private:
  void draw(std::string_view line) const;

  std::optional<int> columns_;
};

}  // namespace kiln::cli
