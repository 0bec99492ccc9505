#pragma once

#include <any>
#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kiln/kernel.hpp"

namespace kiln::jit {

class Disk;

/// One way to do an operation. It is usable only if all its kernels are.
struct Rung {
  std::string name{};
  Precision precision = Precision::f16;
  std::vector<Candidate> kernels{};
  std::string unfit{};  ///< the planner's own reason against it, if any
  bool uses_cublas = false;
  bool specialised = false;  ///< generated for one use; where it cannot be had, a general rung serves without a warning

  /// A specialised rung may have the name of a general one, " with " and what it adds.
  [[nodiscard]] std::string general_name() const { return name.substr(0, name.find(" with ")); }
};

/// What a built-in ladder was planned for, in terms that hold for any GPU. KILN_RECORD stores it.
struct Problem {
  std::string operation{};
  std::map<std::string, std::int64_t> values{};

  auto operator<=>(const Problem&) const = default;
};

/// Rungs, fastest first.
struct Ladder {
  std::string subject{};  ///< for messages, such as "q4_k matmul of 1 to 8 tokens"
  std::vector<Rung> rungs{};
  bool builtin = true;  ///< its sources may include the files of kernels-src
  Problem problem{};
  bool needs_record = false;  ///< a warm-up builds it only from a record
  /// What it was planned from, if its last rung is a portable one that the others can be tried against.
  std::any key{};
  std::optional<std::size_t> preferred{};  ///< a rung that is tried before the others
  bool ptx = false;                        ///< PTX is wanted, and no cubin
  std::shared_ptr<const Disk> disk{};      ///< the files of a record; null for this machine's
  /// When it is built in the background. By default, that is its place among the ladders of its problem.
  std::optional<std::size_t> turn{};
};

/// A user's candidates, one a rung.
Ladder ladder_of(const std::vector<Candidate>& candidates);

/// The chosen rung, with its kernels in the rung's order.
struct Choice {
  Plan plan;
  std::vector<Kernel> kernels;
};

}  // namespace kiln::jit
