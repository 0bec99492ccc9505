#pragma once

#include <functional>
#include <optional>
#include <string>

#include "cache/store.hpp"
#include "jit/ladder.hpp"

namespace kiln::jit {

/// What trials on one model of GPU have shown of the built-in ladders. They are entries of the cache, so they travel in
/// bundles. Safe across threads and processes.
class Findings {
 public:
  /// The rung that a ladder keeps to.
  struct Tuning {
    std::string rung;
    bool measured = false;  ///< otherwise there was no time, and the planner's guess stays
  };

  /// Why a rung must not be used; empty if it is right.
  using Fault = std::string;

  Findings(cache::Store& store, Profile profile) : store_(&store), profile_(std::move(profile)) {}

  [[nodiscard]] std::optional<Tuning> tuning(const Ladder& ladder) const;
  void remember(const Ladder& ladder, const Tuning& tuning) const;

  /// Nothing if the rung, as this compiler builds it, has not been checked.
  [[nodiscard]] std::optional<Fault> verdict(const Ladder& ladder, const Rung& rung, int compiler) const;

  /// The verdict, from `check` unless there is one and it is not asked for `again`. A check that began in a process
  /// which never ended it is a fault. If `check` throws, nothing is remembered.
  Fault judge(const Ladder& ladder, const Rung& rung, int compiler, bool again,
              const std::function<Fault()>& check) const;

 private:
  [[nodiscard]] cache::Key tuning_key(const Ladder& ladder) const;
  [[nodiscard]] cache::Key verdict_key(const Ladder& ladder, const Rung& rung, int compiler) const;
  [[nodiscard]] cache::Entry entry(std::string name, std::string payload) const;

  cache::Store* store_;
  Profile profile_;
};

}  // namespace kiln::jit
