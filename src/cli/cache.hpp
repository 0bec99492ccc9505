#pragma once

#include <string>
#include <vector>

#include "cache/eviction.hpp"
#include "cache/survey.hpp"
#include "cli/command.hpp"

/// `kiln cache`: its subcommands, and what they share.
namespace kiln::cli {

Command cache_stats_command();
Command cache_list_command();
Command cache_verify_command();
Command cache_prune_command();
Command cache_clear_command();
Command cache_export_command();
Command cache_import_command();

/// The caches that the variables name.
cache::Config cache_config();

/// These throw if the variables leave it open.
cache::Folder writable_folder(const cache::Config& config);
std::uint64_t size_limit(const cache::Config& config);

/// Empty if the entry has none of this name.
std::string attribute(const cache::Surveyed& entry, std::string_view name);

/// The GPUs that --target names, as entries name them; none stands for all.
std::vector<std::string> named_gpus(const std::vector<std::string>& targets);
std::vector<cache::Surveyed> entries_for(const std::vector<std::string>& gpus, const cache::Config& config);

/// "2 entries, 1.5 MiB".
std::string describe(const cache::Tally& tally);

}  // namespace kiln::cli
