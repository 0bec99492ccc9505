#pragma once

#include <optional>
#include <vector>

#include "ggml/program.hpp"

namespace kiln::ggml {

/// Replaces steps by fewer, and keeps what each of the others sees. It thinks in values, as if no two shared memory;
/// place() makes that true.
class Rewriter {
 public:
  explicit Rewriter(Program program);

  /// A step and its place. It is false if there is none of that kind, and is invalid once the step has been merged.
  template <class Kind>
  struct Found {
    int place = -1;
    const Kind* step = nullptr;

    explicit operator bool() const { return step != nullptr; }
    const Kind* operator->() const { return step; }
    const Kind& operator*() const { return *step; }
  };

  template <class Kind>
  [[nodiscard]] Found<Kind> at(int place) const {
    if (place < 0 || !steps_[place]) return {};
    return {place, std::get_if<Kind>(&*steps_[place])};
  }

  /// The only step that writes the operand's value.
  template <class Kind>
  [[nodiscard]] Found<Kind> writer(const Operand& operand) const {
    if (!operand || writers_[operand.value].size() != 1) return {};
    return at<Kind>(writers_[operand.value].front());
  }

  /// Calls `visit` with each step of a kind, in order.
  template <class Kind, class Visit>
  void for_each(const Visit& visit) {
    for (int place = 0; place < std::ssize(steps_); ++place) {
      if (const Found<Kind> found = at<Kind>(place)) visit(found);
    }
  }

  /// The places of the steps that read the operand's value, in order.
  [[nodiscard]] const std::vector<int>& readers(const Operand& operand) const { return readers_[operand.value]; }

  /// Whether the value is local, and no step reads it in any other way.
  [[nodiscard]] bool is_only_view(const Operand& operand) const;
  [[nodiscard]] Value::Kind kind_of(const Operand& operand) const { return values_[operand.value].kind; }

  [[nodiscard]] bool is_constant(const Operand& operand) const {
    return kind_of(operand) == Value::Kind::lasting && writers_[operand.value].empty();
  }

  /// Puts one step in the place of these, if no other step, and nobody after the program, could tell. Returns its
  /// place.
  std::optional<int> merge(std::vector<int> places, Step merged);

  [[nodiscard]] Program finish() &&;

 private:
  [[nodiscard]] std::vector<Use> uses_at(int place) const;
  [[nodiscard]] bool keeps_values(const std::vector<int>& places, const std::vector<Use>& merged) const;
  [[nodiscard]] bool can_gather(const std::vector<int>& places, int target) const;
  void put(int place, Step step);
  void remove(int place);

  std::vector<Value> values_;
  std::vector<std::optional<Step>> steps_;
  std::vector<std::vector<int>> readers_, writers_;  ///< by value
};

}  // namespace kiln::ggml
