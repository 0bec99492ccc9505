// KILN_RECORD: what a run asked for, one JSON document a line. docs/warm-up.md gives the format.
#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "cache/key.hpp"
#include "jit/ladder.hpp"
#include "jit/log.hpp"

namespace kiln::jit {

class Recorder {
 public:
  /// Without a file it does nothing.
  Recorder(std::optional<std::filesystem::path> file, Log& log) : file_(std::move(file)), log_(log) {}

  /// Appends the ladder's problem or, if it has none, all its candidates with their sources. A failure is a warning.
  void add(const Ladder& ladder);

 private:
  std::optional<std::filesystem::path> file_;
  Log& log_;
  std::mutex mutex_;
  std::set<cache::Key> written_;
};

struct Record {
  std::vector<Problem> problems;
  std::vector<Ladder> ladders;  ///< they refer to no file
};

/// Throws bad_file, naming the line.
Record read_record(const std::filesystem::path& file);

}  // namespace kiln::jit
