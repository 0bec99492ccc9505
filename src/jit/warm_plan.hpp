#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "jit/engine.hpp"
#include "jit/selector.hpp"
#include "kiln/warm.hpp"

namespace kiln::jit {

/// The ladders to warm for a GPU.
using Catalogue = std::function<std::vector<Ladder>(const Profile&)>;

/// Sorts the kernels that devices need into cached, to be built, and out of reach. It compiles nothing.
class WarmPlan {
 public:
  /// With `check`, only the best rung counts, and what is not cached is missing.
  explicit WarmPlan(bool check) : check_(check) {}

  /// For a GPU, what it will ask for. For a profile, what any card of that architecture will, with or without cuBLAS.
  void add(Engine& engine, const Catalogue& catalogue);

  /// After the jobs: lists as missing what a later process would not find.
  void find_lost();

  struct Job {
    Shared* shared;
    PlannedKernel step;
    Profile profile;
    std::string label{};
    std::optional<Assignment> newest{};  ///< where an older compiler was taken for the sake of older drivers

    /// A user's source may need more of a compiler than its features say. Then the newest one builds it.
    [[nodiscard]] Builder::Built build(std::size_t threads) const;
  };

  /// Adds what a job has given to the result.
  void count(const Job& job, const Builder::Built& built);

  std::vector<Job> jobs;
  WarmResult result;

 private:
  void add_ladder(Shared& shared, const Situation& situation, const Ladder& ladder);
  bool add_selected(Shared& shared, const Selector& selector, const Ladder& ladder);
  bool add_checked(Shared& shared, const Selector& selector, const Ladder& ladder);
  void skip(const Profile& profile, const std::string& reason);

  struct Wanted {
    Builder* builder;
    Code code;  ///< without its image
    std::string label;
  };

  bool check_;
  std::vector<Wanted> wanted_;
  std::set<std::string> seen_;
};

}  // namespace kiln::jit
