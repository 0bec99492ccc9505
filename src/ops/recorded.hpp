#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "jit/ladder.hpp"
#include "platform/text.hpp"

namespace kiln::ops {

/// A value of a problem that came from a record. Throws bad_file if it is missing or out of range.
[[nodiscard]] inline std::int64_t recorded_value(const jit::Problem& problem, const std::string& name,
                                                 std::int64_t least = 0,
                                                 std::int64_t most = std::numeric_limits<int>::max()) {
  const auto found = problem.values.find(name);
  if (found != problem.values.end() && found->second >= least && found->second <= most) return found->second;
  const char* fault = found == problem.values.end() ? " lacks its " : " has an impossible ";
  throw Error(ErrorCode::bad_file, text::cat("a recorded ", problem.operation, fault, name, "; record again"));
}

}  // namespace kiln::ops
