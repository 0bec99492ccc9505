#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "cache/config.hpp"
#include "cache/entry.hpp"
#include "cache/key.hpp"

namespace kiln::cache {

enum class Origin { readonly, writable, memory, remote, built };

struct Found {
  Entry entry;
  Origin origin;
};

/// How good an entry is for the caller: the highest wins, and nothing means that it is of no use.
using Rank = std::function<std::optional<std::int64_t>(const Attributes&)>;

/// The content-addressed store. Safe across threads and processes. Whatever goes wrong in it is a miss and one
/// warning of that kind: only the caller's own `build` can make a call throw.
class Store {
 public:
  explicit Store(Config config);
  ~Store();

  /// The best entry of the first tier that has a useful one: the read-only tiers, the writable one, the remote.
  /// What comes from the remote is kept in the writable tier. Takes no lock and needs no right to write.
  std::optional<Found> find(const Key& key, const Rank& rank);

  /// As find(); on a miss, one caller among all threads and processes runs `build` and stores its result, and the
  /// others wait for that. If `build` throws, so does this call, and the next caller builds.
  Found find_or_build(const Key& key, const Rank& rank, const std::function<Entry()>& build);

  /// Writes to the writable tier, or to memory if that fails, and to the remote.
  void put(const Key& key, const Entry& entry);

  /// Adds to a read-only tier in memory, which is searched first.
  void add_readonly(const Key& key, const Entry& entry);

  /// Records are small facts about this machine. They stay out of bundles and the remote.
  std::optional<std::string> find_record(const Key& key);
  void put_record(const Key& key, std::string_view value);

  /// How many new entries the configured server has not taken.
  [[nodiscard]] std::size_t unsent() const;

  [[nodiscard]] const Config& config() const;

 private:
  struct Tiers;
  std::unique_ptr<Tiers> tiers_;
};

}  // namespace kiln::cache
