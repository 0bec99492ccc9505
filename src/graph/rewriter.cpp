#include "graph/rewriter.hpp"

#include <algorithm>

namespace kiln::graph {
namespace {

bool has(const std::vector<int>& places, int place) { return std::ranges::binary_search(places, place); }

/// Whether a step can do all of this at once.
bool is_consistent(const std::vector<ops::Use>& uses) {
  for (auto a = uses.begin(); a != uses.end(); ++a) {
    for (auto b = uses.begin(); b != a; ++b) {
      if (value_of(*a) != value_of(*b) || (!a->writes() && !b->writes()) || may_share_value(*a, *b)) continue;
      if (!may_alias(*a, *b) || a->tensor->data != b->tensor->data) return false;
    }
  }
  return true;
}

}  // namespace

Rewriter::Rewriter(Program program)
    : values_(std::move(program.values)),
      steps_(program.steps.size()),
      uses_(steps_.size()),
      readers_(values_.size()),
      writers_(values_.size()) {
  for (int place = 0; place < std::ssize(steps_); ++place) put(place, std::move(program.steps[place]));
}

void Rewriter::put(int place, ops::Operation step) {
  uses_[place] = steps_[place].emplace(std::move(step)).uses();
  for (const ops::Use& use : uses_at(place)) {
    std::vector<int>& places = (use.writes() ? writers_ : readers_)[value_of(use)];
    if (!has(places, place)) places.insert(std::ranges::lower_bound(places, place), place);
  }
}

void Rewriter::remove(int place) {
  for (const ops::Use& use : uses_at(place)) std::erase((use.writes() ? writers_ : readers_)[value_of(use)], place);
  uses_[place].clear();
  steps_[place].reset();
}

int Rewriter::place_of_writer(const Tensor& tensor) const {
  if (!ops::given(tensor) || writers_[value_of(tensor)].size() != 1) return -1;
  const int place = writers_[value_of(tensor)].front();
  return readers(tensor).empty() || readers(tensor).front() >= place ? place : -1;
}

void* Rewriter::add_local(std::size_t bytes) {
  values_.push_back({.bytes = bytes});
  readers_.emplace_back();
  writers_.emplace_back();
  return symbolic_address(static_cast<int>(values_.size()) - 1);
}

bool Rewriter::reads_once(int place, const Tensor& tensor) const {
  return std::ranges::count(uses_at(place), value_of(tensor), [](const ops::Use& use) { return value_of(use); }) == 1;
}

bool Rewriter::is_only_view(const Tensor& tensor) const {
  return kind_of(tensor) == Value::Kind::local && std::ranges::all_of(readers(tensor), [&](int place) {
           return std::ranges::all_of(uses_at(place), [&](const ops::Use& use) {
             return value_of(use) != value_of(tensor) || ops::alike(*use.tensor, tensor);
           });
         });
}

/// The merged step must not need what passed between the old ones, and nobody may miss what it no longer writes.
bool Rewriter::keeps_values(const std::vector<int>& places, const std::vector<ops::Use>& merged) const {
  const auto is_member = [&](int place) { return has(places, place); };
  for (const int place : places) {
    for (const ops::Use& old : uses_at(place)) {
      if (!old.writes()) continue;
      const auto in_merged = [&](bool writes) {
        return std::ranges::any_of(
            merged, [&](const ops::Use& use) { return value_of(use) == value_of(old) && use.writes() == writes; });
      };
      // A cache that is read before it is written has not passed between them.
      const bool is_read_later =
          std::ranges::any_of(readers_[value_of(old)], [&](int reader) { return reader > place && is_member(reader); });
      if (is_read_later && in_merged(false)) return false;
      const bool unseen =
          kind_of(*old.tensor) == Value::Kind::local && std::ranges::all_of(readers_[value_of(old)], is_member);
      if (!in_merged(true) && !unseen) return false;
    }
  }
  return true;
}

/// No step may pass another that writes what it touches, or that reads what it writes.
bool Rewriter::can_gather(const std::vector<int>& places, int target) const {
  for (const int place : places) {
    const auto is_passed = [&](int other) {
      return other > std::min(place, target) && other < std::max(place, target) && !has(places, other);
    };
    for (const ops::Use& use : uses_at(place)) {
      if (std::ranges::any_of(writers_[value_of(use)], is_passed)) return false;
      if (use.writes() && std::ranges::any_of(readers_[value_of(use)], is_passed)) return false;
    }
  }
  return true;
}

std::optional<int> Rewriter::merge(std::vector<int> places, ops::Operation merged) {
  std::ranges::sort(places);
  const std::vector<ops::Use> uses = merged.uses();
  if (std::ranges::adjacent_find(places) != places.end() || !is_consistent(uses) || !keeps_values(places, uses)) {
    return std::nullopt;
  }
  const auto target = std::ranges::find_if(places, [&](int place) { return can_gather(places, place); });
  if (target == places.end() || !merged.objection().empty()) return std::nullopt;
  for (const int place : places) remove(place);
  put(*target, std::move(merged));
  return *target;
}

Program Rewriter::finish() && {
  Program program{std::move(values_), std::move(first_steps_)};
  for (std::optional<ops::Operation>& step : steps_) {
    if (step) program.steps.push_back(std::move(*step));
  }
  return program;
}

}  // namespace kiln::graph
