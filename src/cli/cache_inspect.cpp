#include <algorithm>
#include <map>
#include <memory>
#include <tuple>

#include "cache/remote.hpp"
#include "cli/cache.hpp"

namespace kiln::cli {
namespace {

using cache::Surveyed;
using cache::Tally;

Json::Object folder_stats(const cache::Path& root, bool readonly, const std::vector<Surveyed>& entries,
                          const Console& console) {
  Tally total;
  std::size_t damaged = 0;
  std::map<std::string, Tally> by_target;
  for (const Surveyed& entry : entries) {
    if (entry.readonly != readonly || entry.folder.root() != root) continue;
    total.add(entry.file.bytes);
    if (entry.damaged) {
      ++damaged;
    } else {
      by_target[attribute(entry, "target")].add(entry.file.bytes);
    }
  }

  console.line(readonly ? "read-only " : "writable  ", root, ": ", describe(total));
  Json::Object targets;
  for (const auto& [target, tally] : by_target) {
    console.line("          ", pad_right(target, 12), describe(tally));
    targets.emplace_back(target, Json::Object{{"entries", tally.entries}, {"bytes", tally.bytes}});
  }
  if (damaged > 0) console.line("          ", damaged, " damaged; see `kiln cache verify`");
  const auto others = cache::other_versions(root);
  if (!others.empty()) console.line("          not counted, from other versions of kiln: ", text::join(others, ", "));
  return {{"path", root},       {"entries", total.entries}, {"bytes", total.bytes},
          {"damaged", damaged}, {"targets", targets},       {"other_versions", others}};
}

Json remote_stats(const cache::Config& config, const Console& console) {
  if (config.remote.empty()) return {};
  std::optional<std::string> url;
  std::optional<std::string> problem;
  try {
    const cache::Remote remote(cache::RemoteAddress::parse(config.remote), config.remote_patience);
    url = remote.address().display();
    std::ignore = remote.fetch({});
  } catch (const std::runtime_error& error) {
    problem = error.what();
  }
  console.line("remote    ", url ? *url + ": " : "", problem.value_or("answers"));
  return Json::Object{{"url", url}, {"answers", !problem}, {"problem", problem}};
}

Outcome stats(const Console& console) {
  const cache::Config config = cache_config();
  const auto entries = cache::survey(config);
  Json::Array readonly;
  for (const auto& root : config.readonly) readonly.emplace_back(folder_stats(root, true, entries, console));

  Json::Object document{{"path", Json()}, {"entries", 0}, {"bytes", 0}};
  if (config.folder) {
    document = folder_stats(*config.folder, false, entries, console);
  } else {
    console.line("writable  none, as neither ", platform::home_variable, " nor KILN_CACHE_DIR is set");
  }
  const bool limited = config.max_bytes != cache::unlimited;
  console.line("limit     ", limited ? cache::format_size(config.max_bytes) : "none");
  document.emplace_back("max_bytes", limited ? Json(config.max_bytes) : Json());
  document.emplace_back("readonly", readonly);
  document.emplace_back("remote", remote_stats(config, console));
  return {document};
}

Outcome list(const std::vector<std::string>& targets, const Console& console) {
  auto entries = entries_for(named_gpus(targets), cache_config());
  std::stable_sort(entries.begin(), entries.end(),
                   [](const Surveyed& a, const Surveyed& b) { return a.file.last_used > b.file.last_used; });
  const auto row = [&](std::string_view key, std::string_view target, std::string_view compiler, std::string_view size,
                       std::string_view name) {
    console.line(pad_right(key, 34), pad_right(target, 13), pad_right(compiler, 9), pad_left(size, 10), "  ", name);
  };
  row("key", "target", "compiler", "size", "name");

  Json::Array items;
  for (const Surveyed& entry : entries) {
    const std::string key = entry.file.name.key.hex();
    row(key, attribute(entry, "target"), attribute(entry, "compiler"), cache::format_size(entry.file.bytes),
        text::cat(attribute(entry, "name"), entry.damaged ? "(damaged)" : "", entry.readonly ? " (read-only)" : ""));
    Json::Object item{{"key", key}};
    for (const char* name : {"name", "gpu", "target", "compiler"}) item.emplace_back(name, attribute(entry, name));
    item.insert(item.end(), {{"bytes", entry.file.bytes},
                             {"last_used", std::chrono::system_clock::to_time_t(entry.file.last_used)},
                             {"path", entry.folder.path_of(entry.file.name)},
                             {"readonly", entry.readonly},
                             {"damaged", entry.damaged}});
    items.emplace_back(std::move(item));
  }
  return {Json::Object{{"entries", items}}};
}

Outcome verify(bool repair, const Console& console) {
  const auto entries = cache::survey(cache_config());
  std::vector<cache::Path> damaged;
  std::size_t removed = 0;
  for (const Surveyed& entry : entries) {
    if (!entry.damaged) continue;
    const bool removes = repair && !entry.readonly;
    if (removes) {
      entry.folder.remove(entry.file.name);
      ++removed;
    }
    damaged.push_back(entry.folder.path_of(entry.file.name));
    console.line(removes ? "damaged, removed: " : "damaged: ", damaged.back());
  }
  console.line(entries.size(), " checked, ", damaged.size(), " damaged");

  const bool sound = removed == damaged.size();
  if (!sound) {
    complain(repair
                 ? "a read-only cache has damaged entries; copy or import it again"
                 : "the cache has damaged entries; each is rebuilt when it is needed, and --repair removes them now");
  }
  return {Json::Object{{"checked", entries.size()}, {"damaged", damaged}, {"removed", removed}},
          sound ? Status::done : Status::failed};
}

}  // namespace

Command cache_stats_command() {
  return {.name = "stats", .help = "Show where the caches are and how much they hold", .run = stats};
}

Command cache_list_command() {
  const auto targets = std::make_shared<std::vector<std::string>>();
  return {.name = "list",
          .help = "List the entries, most recently used first",
          .options = {{"--target", "T[,T...]", targets.get(), "Only those for these GPUs"}},
          .run = [targets](const Console& console) { return list(*targets, console); }};
}

Command cache_verify_command() {
  const auto repair = std::make_shared<bool>();
  return {.name = "verify",
          .help = "Check every entry against its checksum, and fail if one is damaged",
          .options = {{"--repair", "", repair.get(), "Remove the damaged entries of the writable cache"}},
          .run = [repair](const Console& console) { return verify(*repair, console); }};
}

}  // namespace kiln::cli
