#include "cache/disk_tier.hpp"

#include "cache/eviction.hpp"
#include "platform/text.hpp"

namespace kiln::cache {
namespace {

constexpr std::chrono::milliseconds usage_patience = std::chrono::seconds(5);

struct Contents {
  std::vector<Entry> entries;
  std::vector<EntryName> damaged;
};

Contents contents_of(const Folder& folder, const Key& key) {
  Contents contents;
  for (const EntryName& name : folder.names(key)) {
    Loaded loaded = folder.load(name);
    if (loaded.state == Loaded::State::sound) contents.entries.push_back(std::move(loaded.entry));
    if (loaded.state == Loaded::State::damaged) contents.damaged.push_back(name);
  }
  return contents;
}

}  // namespace

std::vector<Entry> ReadonlyTier::read(const Key& key) {
  try {
    Contents contents = contents_of(folder_, key);
    if (!contents.damaged.empty()) {
      warn(text::cat("has a damaged entry, ", contents.damaged[0].path(), "; `kiln cache verify` lists them all"));
    }
    return std::move(contents.entries);
  } catch (const std::exception& error) {
    warn(text::cat("cannot be read (", error.what(), "); a cache for other users must be made with --shared"));
    return {};
  }
}

std::optional<std::string> ReadonlyTier::read_record(const Key& key) {
  try {
    return folder_.read_record(key);
  } catch (const std::exception&) {
    return std::nullopt;  // read() will say so, if it matters
  }
}

void ReadonlyTier::warn(std::string_view problem) {
  warnings_.once(text::cat("readonly ", folder_.root()),
                 text::cat("the read-only cache ", folder_.root(), ' ', problem));
}

WritableTier::WritableTier(const Config& config, Warnings& warnings) : config_(config), warnings_(warnings) {
  if (!config.folder) return;
  folder_.emplace(*config.folder, config.shared);
  if (config.shared) attempt([](const Folder& folder) { folder.share(); });
}

std::vector<Entry> WritableTier::read(const Key& key, bool locked) {
  if (!folder_) return {};
  Contents contents;
  attempt([&](const Folder& folder) { contents = contents_of(folder, key); });
  if (!contents.damaged.empty()) {
    warnings_.once("damaged", text::cat("the cache entry ", folder_->path_of(contents.damaged[0]),
                                        " is damaged and is dropped; `kiln cache verify` checks the others"));
    remove_damaged(key, locked);
  }
  return std::move(contents.entries);
}

// Under the lock, and after a second look, or it might remove the entry that another has just rebuilt.
void WritableTier::remove_damaged(const Key& key, bool locked) {
  attempt([&](const Folder& folder) {
    const auto lock = locked ? std::nullopt : folder.lock(key, {});
    if (!locked && !lock) return;
    for (const EntryName& name : contents_of(folder, key).damaged) folder.remove(name);
  });
}

void WritableTier::mark_used(const Key& key, const Entry& entry) {
  if (folder_) platform::touch(folder_->path_of({key, variant_of(entry.attributes)}));
}

bool WritableTier::write(const Key& key, const Entry& entry) {
  const EntryName name{key, variant_of(entry.attributes)};
  const std::string encoded = encode(key, entry);
  if (!attempt([&](const Folder& folder) { folder.write(name, encoded); })) return false;
  try {
    account_for(*folder_, name, encoded.size(), config_.max_bytes,
                usage_stuck_ ? std::chrono::milliseconds{} : usage_patience);
    usage_stuck_ = false;
  } catch (const std::exception& error) {
    usage_stuck_ = true;
    warnings_.once("writable", text::cat("the cache cannot be locked or counted (", error.what(),
                                         "), so it may outgrow its limit and a kernel may be compiled twice; set "
                                         "KILN_CACHE_DIR to a local folder with free space"));
  }
  return true;
}

std::optional<platform::FileLock> WritableTier::lock(const Key& key) {
  if (!folder_) return std::nullopt;
  std::optional<platform::FileLock> lock;
  try {
    const auto quiet = std::min(config_.quiet_patience, config_.lock_patience);
    lock = folder_->lock(key, quiet);
    if (!lock && quiet < config_.lock_patience) {
      warnings_.once("waiting", text::cat("waiting for another process that is building ", key.hex(),
                                          "; if it is suspended, resume or end it"));
      lock = folder_->lock(key, config_.lock_patience - quiet);
    }
  } catch (const std::exception&) {
    return std::nullopt;  // write() comes next, and finds out whether it is the folder or only its locks that fail
  }
  if (!lock) {
    warnings_.once("lock", text::cat("another process, perhaps a suspended one, is taking too long to build ",
                                     key.hex(), "; it is built here too"));
  }
  return lock;
}

std::optional<std::string> WritableTier::read_record(const Key& key) {
  std::optional<std::string> value;
  if (folder_) attempt([&](const Folder& folder) { value = folder.read_record(key); });
  return value;
}

void WritableTier::write_record(const Key& key, std::string_view value) {
  try {
    if (folder_) folder_->write_record(key, value);
  } catch (const std::exception&) {
    return;  // the first entry that cannot be written brings the warning
  }
}

bool WritableTier::attempt(const std::function<void(const Folder&)>& action) {
  std::string problem = text::cat(platform::home_variable, " is not set");
  try {
    if (folder_) {
      action(*folder_);
      return true;
    }
  } catch (const std::exception& error) {
    problem = error.what();
  }
  warnings_.once("writable", text::cat("the cache cannot be used (", problem,
                                       "), so new kernels are kept in memory only; set KILN_CACHE_DIR to a "
                                       "writable folder with free space"));
  return false;
}

}  // namespace kiln::cache
