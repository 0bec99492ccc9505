#include "cli/cache.hpp"

#include <algorithm>

#include "cli/targets.hpp"
#include "cli/values.hpp"

namespace kiln::cli {

cache::Config cache_config() { return cache::configure({}, warn); }

cache::Folder writable_folder(const cache::Config& config) {
  if (!config.folder)
    throw Error(ErrorCode::bad_file,
                text::cat("there is no cache folder, as ", platform::home_variable, " is not set; set KILN_CACHE_DIR"));
  return cache::Folder(*config.folder, config.shared);
}

std::uint64_t size_limit(const cache::Config& config) {
  if (config.max_bytes == cache::unlimited) wrong_usage("set KILN_CACHE_MAX_SIZE to a size such as 2G, or unset it");
  return config.max_bytes;
}

std::string attribute(const cache::Surveyed& entry, std::string_view name) {
  const auto found = entry.attributes.find(name);
  return found == entry.attributes.end() ? "" : found->second;
}

std::vector<std::string> named_gpus(const std::vector<std::string>& targets) {
  std::vector<std::string> gpus;
  for (const auto& item : items_of("--target", targets)) {
    if (text::lower(item) == "all") return {};
    for (const Profile& profile : parse_targets(item)) gpus.push_back(architecture_of(profile));
  }
  return gpus;
}

std::vector<cache::Surveyed> entries_for(const std::vector<std::string>& gpus, const cache::Config& config) {
  auto entries = cache::survey(config);
  // A damaged entry might be for any GPU.
  std::erase_if(entries, [&](const cache::Surveyed& entry) {
    return !gpus.empty() && !entry.damaged && std::count(gpus.begin(), gpus.end(), attribute(entry, "gpu")) == 0;
  });
  return entries;
}

std::string describe(const cache::Tally& tally) {
  return text::cat(tally.entries, tally.entries == 1 ? " entry, " : " entries, ", cache::format_size(tally.bytes));
}

Command cache_command() {
  return {.name = "cache",
          .help = "Look after the cache of compiled kernels",
          .subcommands = {cache_stats_command(), cache_list_command(), cache_verify_command(), cache_prune_command(),
                          cache_clear_command(), cache_export_command(), cache_import_command()}};
}

}  // namespace kiln::cli
