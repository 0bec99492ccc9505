#pragma once

#include <optional>
#include <vector>

#include "graph/program.hpp"

namespace kiln::graph {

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
    if (place < 0) return {};
    const std::optional<ops::Operation>& step = steps_[place];
    return step ? Found<Kind>{place, step->as<Kind>()} : Found<Kind>{};
  }

  [[nodiscard]] int places() const { return static_cast<int>(steps_.size()); }

  [[nodiscard]] const ops::Operation& step_at(int place) const { return steps_[place].value(); }
  [[nodiscard]] const std::vector<ops::Use>& uses_at(int place) const { return uses_[place]; }

  /// The step whose result all readers of the tensor's value see; -1, or false, if there is not just one.
  [[nodiscard]] int place_of_writer(const Tensor& tensor) const;
  template <class Kind>
  [[nodiscard]] Found<Kind> writer(const Tensor& tensor) const {
    return at<Kind>(place_of_writer(tensor));
  }

  /// Calls `visit` with each step of a kind, in order.
  template <class Kind, class Visit>
  void for_each(const Visit& visit) {
    for (int place = 0; place < std::ssize(steps_); ++place) {
      if (const Found<Kind> found = at<Kind>(place)) visit(found);
    }
  }

  /// The places of the steps that read the tensor's value, in order.
  [[nodiscard]] const std::vector<int>& readers(const Tensor& tensor) const { return readers_[value_of(tensor)]; }

  /// Whether just one step reads the tensor's value, and nobody after the program.
  [[nodiscard]] bool has_sole_reader(const Tensor& tensor) const {
    return kind_of(tensor) == Value::Kind::local && readers(tensor).size() == 1;
  }

  /// Whether the tensor's value is just one of the step's operands.
  [[nodiscard]] bool reads_once(int place, const Tensor& tensor) const;

  /// Whether the value is local, and no step reads it in any other way.
  [[nodiscard]] bool is_only_view(const Tensor& tensor) const;
  [[nodiscard]] Value::Kind kind_of(const Tensor& tensor) const { return values_[value_of(tensor)].kind; }

  [[nodiscard]] bool is_constant(const Tensor& tensor) const {
    return kind_of(tensor) == Value::Kind::persistent && writers_[value_of(tensor)].empty();
  }

  [[nodiscard]] bool is_written_after(const Tensor& tensor, int place) const {
    return !writers_[value_of(tensor)].empty() && writers_[value_of(tensor)].back() > place;
  }

  /// The address of a new value of kiln's own.
  [[nodiscard]] void* add_local(std::size_t bytes);

  /// A step before all others, which has no place. It reads only what no step writes, and writes only new values.
  void put_first(ops::Operation step) { first_steps_.push_back(std::move(step)); }

  /// Puts one step in the place of these, if it can be done, and if no other step, and nobody after the program, could
  /// tell. Returns its place.
  std::optional<int> merge(std::vector<int> places, ops::Operation merged);

  /// The caller knows that nobody misses what it writes.
  void remove(int place);

  [[nodiscard]] Program finish() &&;

 private:
  [[nodiscard]] bool keeps_values(const std::vector<int>& places, const std::vector<ops::Use>& merged) const;
  [[nodiscard]] bool can_gather(const std::vector<int>& places, int target) const;
  void put(int place, ops::Operation step);

  std::vector<Value> values_;
  std::vector<ops::Operation> first_steps_;
  std::vector<std::optional<ops::Operation>> steps_;
  std::vector<std::vector<ops::Use>> uses_;          ///< of each step
  std::vector<std::vector<int>> readers_, writers_;  ///< by value
};

}  // namespace kiln::graph
