#include "cli/progress_bar.hpp"

#include <algorithm>

#include "cli/console.hpp"
#include "platform/terminal.hpp"

namespace kiln::cli {

ProgressBar::ProgressBar() : columns_(platform::terminal_columns()) {}

ProgressBar::~ProgressBar() { draw(""); }

void ProgressBar::show(std::size_t done, std::size_t total, std::string_view label) const {
  constexpr std::size_t width = 24;
  const std::string filled(width * done / std::max<std::size_t>(total, 1), '#');
  draw(text::cat('[', pad_right(filled, width), "] ", done, '/', total, ' ', label));
}

void ProgressBar::draw(std::string_view line) const {
  if (!columns_) return;
  // The cursor returns to the margin, so that a warning replaces the bar and does not trail it.
  const std::size_t width = *columns_ - 1;
  Console::write(stderr, text::cat(pad_right(line.substr(0, width), width), '\r'));
}

}  // namespace kiln::cli
