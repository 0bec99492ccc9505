#pragma once

#include <compare>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "jit/source/includes.hpp"

namespace kiln::jit {

/// A file that a directive may ask for.
struct Wanted {
  std::string name;
  bool quoted = false;
  bool probe = false;
  bool next = false;

  auto operator<=>(const Wanted&) const = default;
};

/// Finds the files behind macros without evaluating a condition. Wherever a macro is used, it may have any of its
/// definitions or none, so the answer holds the true file and perhaps others.
///
/// Both queries give nothing where that cannot be worked out: the name depends on a macro that the compiler defines,
/// such as __CUDA_ARCH__, or there are too many possibilities.
class Macros {
 public:
  /// `definition` is what follows #define. It must outlive this object.
  void define(std::string_view definition);

  [[nodiscard]] std::optional<std::set<Wanted>> included_by(const ComputedInclude& include) const;

  /// What an #if asks of __has_include, directly or through macros.
  [[nodiscard]] std::optional<std::set<Wanted>> probed_by(std::string_view condition);

 private:
  class Expansion;

  [[nodiscard]] bool mentions_probe(std::string_view line) const;
  void find_probing_macros();

  std::unordered_map<std::string, std::vector<std::string_view>> definitions_;
  std::set<std::string, std::less<>>
      probing_;  ///< __has_include, and the macros that lead to it; empty if not yet found
};

}  // namespace kiln::jit
