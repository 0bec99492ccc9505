#include <algorithm>
#include <memory>

#include "cache/bundle/bundle.hpp"
#include "cli/cache.hpp"
#include "cli/values.hpp"

namespace kiln::cli {
namespace {

struct ExportArguments {
  std::string file;
  std::vector<std::string> targets;
  bool strict = false;
};

struct ImportArguments {
  std::string file;
  bool shared = false;
};

Outcome export_bundle(const ExportArguments& arguments, const Console& console) {
  refuse_dash(arguments.file);
  const auto gpus = named_gpus(arguments.targets);
  auto entries = entries_for(gpus, cache_config());
  const auto damaged = std::erase_if(entries, [](const cache::Surveyed& entry) { return entry.damaged; });
  std::vector<std::string> absent = gpus;
  for (const auto& entry : entries) std::erase(absent, attribute(entry, "gpu"));

  std::vector<std::string> gaps;
  if (damaged > 0) gaps.push_back(text::cat("the cache has damaged entries (", damaged, "); run `kiln warm` again"));
  if (!absent.empty()) {
    const std::string list = text::join(absent, ",");
    gaps.push_back(text::cat("the cache has nothing for ", list, "; run `kiln warm --target ", list, "` first"));
  } else if (entries.empty()) {
    gaps.emplace_back("the cache is empty; run `kiln warm` first");
  }
  if (!gaps.empty() && (arguments.strict || (entries.empty() && !gpus.empty()))) {
    throw Error(ErrorCode::not_cached, text::cat("no bundle was written: ", text::join(gaps, "; ")));
  }
  for (const auto& gap : gaps) warn(gap);

  const cache::Tally written = cache::export_bundle(entries, platform::path_of(arguments.file));
  console.line("exported ", describe(written), ", to ", arguments.file);
  return {Json::Object{{"file", arguments.file},
                       {"entries", written.entries},
                       {"bytes", written.bytes},
                       {"damaged", damaged},
                       {"skipped_targets", absent}}};
}

Outcome import_bundle(const ImportArguments& arguments, const Console& console) {
  cache::Config config = cache_config();
  if (arguments.shared) config.shared = true;
  const cache::Folder folder = writable_folder(config);
  const cache::Imported imported = cache::import_bundle(platform::path_of(arguments.file), folder, size_limit(config));
  if (config.shared) folder.share();

  if (imported.added.entries + imported.present.entries == 0) warn(text::cat(arguments.file, " holds no entry"));
  if (imported.skipped > 0) warn(text::cat("skipped ", count_of(imported.skipped, "file"), " of other kiln versions"));
  console.line("imported ", describe(imported.added), ", into ", folder.root(), "; ", imported.present.entries,
               " already there");
  if (imported.evicted.entries > 0) console.line("evicted ", describe(imported.evicted), ", to make room");
  return {Json::Object{{"imported", imported.added.entries},
                       {"present", imported.present.entries},
                       {"bytes", imported.added.bytes},
                       {"skipped", imported.skipped},
                       {"evicted", imported.evicted.entries}}};
}

}  // namespace

Command cache_export_command() {
  const auto arguments = std::make_shared<ExportArguments>();
  return {.name = "export",
          .help = "Write the entries of the read-only and writable caches to one reproducible .tar.zst",
          .options = {{"file", "FILE", &arguments->file, "The bundle to write"},
                      {"--target", "T[,T...]", &arguments->targets, "Only the entries for these GPUs"},
                      {"--strict", "", &arguments->strict, "Fail if a target has no entry, or an entry is damaged"}},
          .run = [arguments](const Console& console) { return export_bundle(*arguments, console); }};
}

Command cache_import_command() {
  const auto arguments = std::make_shared<ImportArguments>();
  return {.name = "import",
          .help = "Check a bundle, then add its entries to the writable cache. It holds code: trust its source",
          .options = {{"file", "FILE", &arguments->file, "The bundle to read"},
                      {"--shared", "", &arguments->shared, "Let other users read the cache"}},
          .run = [arguments](const Console& console) { return import_bundle(*arguments, console); }};
}

}  // namespace kiln::cli
