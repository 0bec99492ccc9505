#include "matrix/program/spills.hpp"

#include <fstream>

#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::matrix {
namespace {

using text::cat;

std::string key_of(const Cell& cell) { return cat(cell.target(), '\t', cell.name()); }

}  // namespace

Spills::Spills(std::filesystem::path file) : file_(std::move(file)) {
  const std::string content = platform::read_file(file_, 16 << 20);
  for (const std::string_view line : text::split(content, '\n')) {
    const std::size_t tab = line.rfind('\t');
    const auto bytes = text::parse_number<int>(line.substr(tab + 1));
    if (tab == std::string_view::npos || !bytes)
      throw Error(ErrorCode::bad_file, cat(file_, " has a line that does not end in a tab and a number: ", line));
    bytes_.emplace(line.substr(0, tab), *bytes);
  }
}

int Spills::of(const Cell& cell) const {
  const auto found = bytes_.find(key_of(cell));
  return found != bytes_.end() ? found->second : 0;
}

void Spills::set(const Cell& cell, int bytes) { bytes_[key_of(cell)] = bytes; }

void Spills::save() const {
  std::ofstream out(file_);
  for (const auto& [key, bytes] : bytes_) {
    if (bytes > 0) out << key << '\t' << bytes << '\n';
  }
  if (!out.flush()) throw Error(ErrorCode::bad_file, cat("cannot write ", file_));
}

}  // namespace kiln::matrix
