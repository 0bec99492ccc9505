#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/values.hpp"

namespace kiln::cli {

/// The options that make a product a mixture of experts.
struct ExpertArguments {
  std::optional<std::string> total;
  std::optional<std::string> active;

  void declare(std::vector<Option>& options) {
    options.push_back({"--experts", "N", &total, "A mixture of this many experts"});
    options.push_back({"--used", "N", &active, "Of which each token uses this many"});
  }

  [[nodiscard]] int matrices() const { return total ? parse_count("--experts", *total, 1, 1 << 16) : 1; }

  /// 0 for a plain product.
  [[nodiscard]] int used() const {
    if (total.has_value() != active.has_value()) wrong_usage("--experts and --used go together; give both");
    return active ? parse_count("--used", *active, 1, matrices()) : 0;
  }
};

}  // namespace kiln::cli
