#include "cache/store.hpp"

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>

#include "cache/disk_tier.hpp"
#include "cache/remote_tier.hpp"

namespace kiln::cache {
namespace {

std::optional<Found> best_of(std::vector<Entry> entries, const Rank& rank, Origin origin) {
  Entry* best = nullptr;
  std::optional<std::int64_t> best_rank;
  for (Entry& entry : entries) {
    if (const auto entry_rank = rank(entry.attributes); entry_rank > best_rank) {
      best = &entry;
      best_rank = entry_rank;
    }
  }
  if (best == nullptr) return std::nullopt;
  return Found{std::move(*best), origin};
}

/// Entries that only this process has.
class MemoryTier {
 public:
  std::vector<Entry> read(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    return found == entries_.end() ? std::vector<Entry>{} : found->second;
  }

  void write(const Key& key, const Entry& entry) {
    const std::lock_guard lock(mutex_);
    auto& entries = entries_[key];
    std::erase_if(entries, [&](const Entry& old) { return old.attributes == entry.attributes; });
    entries.push_back(entry);
  }

 private:
  std::mutex mutex_;
  std::map<Key, std::vector<Entry>> entries_;
};

/// Gives threads their turns at a key, which a lock file cannot do when the folder is unusable.
class Turns {
 public:
  class Turn {
   public:
    Turn(Turns& turns, const Key& key) : turns_(turns), key_(key) {
      std::unique_lock lock(turns_.mutex_);
      turns_.ended_.wait(lock, [&] { return turns_.taken_.insert(key_).second; });
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      const std::lock_guard lock(turns_.mutex_);
      turns_.taken_.erase(key_);
      turns_.ended_.notify_all();
    }

   private:
    Turns& turns_;
    Key key_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  std::set<Key> taken_;
};

}  // namespace

struct Store::Tiers {
  explicit Tiers(Config settings)
      : config(std::move(settings)), warnings(config.warn), writable(config, warnings), remote(config, warnings) {
    for (const Path& root : config.readonly) readonly.emplace_back(root, warnings);
  }

  std::optional<Found> find_readonly(const Key& key, const Rank& rank) {
    if (auto found = best_of(embedded.read(key), rank, Origin::readonly)) return found;
    for (ReadonlyTier& tier : readonly) {
      if (auto found = best_of(tier.read(key), rank, Origin::readonly)) return found;
    }
    return std::nullopt;
  }

  std::optional<Found> find_own(const Key& key, const Rank& rank, bool locked) {
    auto found = best_of(writable.read(key, locked), rank, Origin::writable);
    if (!found) return best_of(memory.read(key), rank, Origin::memory);
    writable.mark_used(key, found->entry);
    return found;
  }

  std::optional<Found> find_remote(const Key& key, const Rank& rank) {
    auto found = best_of(remote.read(key), rank, Origin::remote);
    if (found) keep(key, found->entry);
    return found;
  }

  void keep(const Key& key, const Entry& entry) {
    if (!writable.write(key, entry)) memory.write(key, entry);
  }

  void send(const Key& key, const Entry& entry) {
    if (!remote.write(key, entry) && !config.remote.empty()) ++unsent;
  }

  Config config;
  Warnings warnings;
  MemoryTier embedded;
  std::vector<ReadonlyTier> readonly;
  WritableTier writable;
  MemoryTier memory;  ///< what could not be written to disk
  MemoryTier memory_records;
  RemoteTier remote;
  Turns turns;
  std::atomic<std::size_t> unsent = 0;
};

Store::Store(Config config) : tiers_(std::make_unique<Tiers>(std::move(config))) {}

Store::~Store() = default;

std::optional<Found> Store::find(const Key& key, const Rank& rank) {
  if (auto found = tiers_->find_readonly(key, rank)) return found;
  if (auto found = tiers_->find_own(key, rank, false)) return found;
  return tiers_->find_remote(key, rank);
}

Found Store::find_or_build(const Key& key, const Rank& rank, const std::function<Entry()>& build) {
  if (auto found = tiers_->find_readonly(key, rank)) return std::move(*found);
  if (auto found = tiers_->find_own(key, rank, false)) return std::move(*found);

  const Turns::Turn turn(tiers_->turns, key);
  auto lock = tiers_->writable.lock(key);
  if (auto found = tiers_->find_own(key, rank, lock.has_value())) return std::move(*found);
  // Under the lock, so that the workers of one host fetch an entry once.
  if (auto found = tiers_->find_remote(key, rank)) return std::move(*found);

  Found built{build(), Origin::built};
  tiers_->keep(key, built.entry);
  lock.reset();
  tiers_->send(key, built.entry);
  return built;
}

void Store::put(const Key& key, const Entry& entry) {
  tiers_->keep(key, entry);
  tiers_->send(key, entry);
}

void Store::add_readonly(const Key& key, const Entry& entry) { tiers_->embedded.write(key, entry); }

// Newest first, unlike entries: a record that was put again must hide the old one.
std::optional<std::string> Store::find_record(const Key& key) {
  if (auto held = tiers_->memory_records.read(key); !held.empty()) return std::move(held[0].payload);
  if (auto value = tiers_->writable.read_record(key)) return value;
  for (ReadonlyTier& tier : tiers_->readonly) {
    if (auto value = tier.read_record(key)) return value;
  }
  return std::nullopt;
}

void Store::put_record(const Key& key, std::string_view value) {
  tiers_->memory_records.write(key, {{}, std::string(value)});
  tiers_->writable.write_record(key, value);
}

std::size_t Store::unsent() const { return tiers_->unsent; }

const Config& Store::config() const { return tiers_->config; }

}  // namespace kiln::cache
