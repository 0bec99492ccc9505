// KILN_RECORD: what a run asked for, one JSON document a line. docs/warm-up.md gives the format.
#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "cache/key.hpp"
#include "jit/compilers.hpp"
#include "jit/ladder.hpp"
#include "jit/log.hpp"

namespace kiln::jit {

class Recorder {
 public:
  /// Without a file it does nothing.
  Recorder(std::optional<std::filesystem::path> file, Compilers& compilers, Log& log)
      : file_(std::move(file)), compilers_(compilers), log_(log) {}

  /// Appends the ladder's problem or, if it has none, all its candidates with their sources. A failure is a warning.
  void add(const Ladder& ladder);

 private:
  void append(const std::vector<std::string>& lines);

  std::optional<std::filesystem::path> file_;
  Compilers& compilers_;
  Log& log_;
  std::mutex mutex_;
  std::set<cache::Key> written_;
};

struct Record {
  std::vector<Problem> problems;
  std::vector<Ladder>
      ladders;  ///< they refer to no file of this machine. A request that was lost has one that no GPU can run
};

/// Throws bad_file, naming the line.
Record read_record(const std::filesystem::path& file);

}  // namespace kiln::jit
