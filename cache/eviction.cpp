#include "cache/eviction.hpp"

#include <algorithm>

#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::cache {
namespace {

using Time = std::chrono::system_clock::time_point;

// No write takes this long, even by the clock of another host.
constexpr std::chrono::hours debris_age{1};
constexpr std::chrono::seconds prune_patience{60};

platform::FileLock lock_usage(const Folder& folder, std::chrono::milliseconds patience) {
  auto lock = folder.lock_usage(patience);
  if (!lock) {
    throw Error(ErrorCode::bad_file,
                text::cat("another process, perhaps a suspended one, keeps ", folder.root(), " locked"));
  }
  return std::move(*lock);
}

/// Nothing if the lock's file cannot be made. That is so on a full disk, which is just when entries must go.
std::optional<platform::FileLock> lock_usage_if_possible(const Folder& folder) {
  try {
    (void)folder.lock_usage({});
  } catch (const Error&) {
    return std::nullopt;
  }
  return lock_usage(folder, prune_patience);
}

struct Goal {
  std::uint64_t max_bytes = 0;     ///< nothing is removed for its size's sake below this
  std::uint64_t target_bytes = 0;  ///< above it, down to this
  Time used_since = Time::min();
  std::optional<EntryName> spared{};
};

/// What cannot be listed or removed, such as another user's entries, does not keep the rest from going. `problems`
/// gets the reasons.
Eviction evict(const Folder& folder, const Goal& goal, std::vector<std::string>& problems) {
  std::vector<EntryFile> files = folder.scan(&problems);
  // A wrong clock must not make an entry outlast every new one, so a day ahead counts as a day ago.
  const Time now = std::chrono::system_clock::now();
  for (EntryFile& file : files) file.last_used = now - std::chrono::abs(now - file.last_used);
  std::sort(files.begin(), files.end(), [](const auto& a, const auto& b) { return a.last_used < b.last_used; });
  std::uint64_t total = 0;
  for (const EntryFile& file : files) total += file.bytes;
  const std::uint64_t target = total > goal.max_bytes ? goal.target_bytes : total;

  Eviction result;
  const auto attempt = [&](const auto& action) {
    try {
      action();
      return true;
    } catch (const Error& error) {
      problems.emplace_back(error.what());
      return false;
    }
  };
  for (const EntryFile& file : files) {
    const auto remove = [&] {
      if (folder.remove(file.name)) result.removed.add(file.bytes);
    };
    if ((total > target || file.last_used < goal.used_since) && file.name != goal.spared && attempt(remove)) {
      total -= file.bytes;
    } else {
      result.kept.add(file.bytes);
    }
  }
  attempt([&] { folder.remove_debris(debris_age); });
  attempt([&] { folder.write_usage(total); });
  return result;
}

Eviction evict(const Folder& folder, const Goal& goal) {
  std::vector<std::string> problems;
  const Eviction result = evict(folder, goal, problems);
  if (problems.empty()) return result;
  throw Error(ErrorCode::bad_file,
              text::cat(problems.front(), "; all else that was due is removed. If another user has ", "written to ",
                        folder.root(), ", take it back with chown -R"));
}

bool is_unused(const Folder& folder) {
  return std::ranges::count(platform::list_folder(folder.root()), version_folder) == 0;
}

}  // namespace

void account_for(const Folder& folder, const EntryName& added, std::uint64_t bytes, std::uint64_t max_bytes,
                 std::chrono::milliseconds patience) {
  const auto lock = lock_usage(folder, patience);
  if (const auto total = folder.read_usage(); total && *total + bytes <= max_bytes) {
    folder.write_usage(*total + bytes);
  } else {
    // A total that ran high must not bring a scan with every store, so a passed limit always cuts to the target.
    const std::uint64_t target = max_bytes - max_bytes / 10;
    evict(folder, {.max_bytes = total ? target : max_bytes, .target_bytes = target, .spared = added});
  }
}

Eviction prune(const Folder& folder, std::uint64_t max_bytes, std::optional<std::chrono::seconds> max_age) {
  if (is_unused(folder)) return {};
  const auto lock = lock_usage_if_possible(folder);
  return evict(folder, {.max_bytes = max_bytes,
                        .target_bytes = max_bytes,
                        .used_since = max_age ? std::chrono::system_clock::now() - *max_age : Time::min()});
}

Eviction clear(const Folder& folder) {
  if (is_unused(folder)) return {};
  const auto lock = lock_usage_if_possible(folder);
  folder.remove_records();
  folder.remove_debris({});
  return evict(folder, {.used_since = Time::max()});
}

}  // namespace kiln::cache
