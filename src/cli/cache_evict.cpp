#include <memory>

#include "cli/cache.hpp"
#include "cli/values.hpp"

namespace kiln::cli {
namespace {

constexpr int max_days = 36'500;

struct PruneArguments {
  std::optional<std::string> max_size;
  std::optional<std::string> unused_days;
};

Outcome report(const cache::Eviction& eviction, const Console& console) {
  console.line("removed ", describe(eviction.removed), "; kept ", describe(eviction.kept));
  return {Json::Object{{"removed", eviction.removed.entries},
                       {"removed_bytes", eviction.removed.bytes},
                       {"entries", eviction.kept.entries},
                       {"bytes", eviction.kept.bytes}}};
}

std::uint64_t parse_max_size(std::string_view text) {
  const auto size = cache::parse_size(text);
  if (!size) wrong_usage("--max-size takes a size such as 2G or 500M, not '", text, "'");
  return *size;
}

Outcome prune(const PruneArguments& arguments, const Console& console) {
  const cache::Config config = cache_config();
  const std::uint64_t limit = arguments.max_size ? parse_max_size(*arguments.max_size) : size_limit(config);
  std::optional<std::chrono::seconds> age;
  if (arguments.unused_days) age = std::chrono::days(parse_count("--unused-days", *arguments.unused_days, 1, max_days));
  return report(cache::prune(writable_folder(config), limit, age), console);
}

}  // namespace

Command cache_prune_command() {
  const auto arguments = std::make_shared<PruneArguments>();
  return {.name = "prune",
          .help = "Remove the least recently used entries until the rest fit",
          .options = {{"--max-size", "SIZE", &arguments->max_size, "Such as 500M; default: KILN_CACHE_MAX_SIZE, or 2G"},
                      {"--unused-days", "N", &arguments->unused_days, "Also remove what was not used for this long"}},
          .run = [arguments](const Console& console) { return prune(*arguments, console); }};
}

Command cache_clear_command() {
  return {.name = "clear",
          .help = "Remove all that this version of kiln put in the writable cache, and nothing else",
          .run = [](const Console& console) { return report(cache::clear(writable_folder(cache_config())), console); }};
}

}  // namespace kiln::cli
