#include "cache/bundle/bundle.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "cache/bundle/tar.hpp"
#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::cache {
namespace {

using Member = TarReader::Member;
using Visit = std::function<void(const EntryName&, std::string_view encoded)>;

[[noreturn]] void refuse(const Path& file, std::string_view reason) {
  throw Error(ErrorCode::bad_file, text::cat("cannot import ", file, ": ", reason));
}

// A stranger's name must not steer the terminal.
std::string printable(std::string_view name) {
  constexpr std::size_t longest = 120;
  std::string shown(name.substr(0, longest));
  std::replace_if(
      shown.begin(), shown.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return shown;
}

std::string_view without_dot(std::string_view name) { return name.starts_with("./") ? name.substr(2) : name; }

bool is_of_other_version(std::string_view name) {
  return is_other_version(name.substr(0, name.find('/'))) && name.find("..") == std::string_view::npos;
}

/// Checks and visits each entry. Returns how many files belong to other versions.
std::uint64_t read_bundle(const Path& file, std::uint64_t max_bytes, const Visit& visit) {
  TarReader reader(file);
  Tally seen;
  std::uint64_t skipped = 0;
  while (const auto member = reader.next()) {
    if (member->bytes > max_entry_bytes) {
      refuse(file, text::cat("'", printable(member->name), "' is larger than an entry may be, ",
                             format_size(max_entry_bytes)));
    }
    seen.add(member->bytes);
    if (seen.entries > max_bundle_members) refuse(file, text::cat("it has over ", max_bundle_members, " members"));
    if (seen.bytes > max_bytes) {
      refuse(file, text::cat("it holds more than the cache's limit of ", format_size(max_bytes),
                             "; raise KILN_CACHE_MAX_SIZE, or export fewer targets"));
    }
    if (member->kind == Member::Kind::folder) continue;

    const std::string_view path = without_dot(member->name);
    if (member->kind == Member::Kind::file && is_of_other_version(path)) {
      ++skipped;
      continue;
    }
    const auto name = EntryName::parse(path);
    if (member->kind != Member::Kind::file || !name) {
      refuse(file, text::cat("'", printable(path), "' is not a cache entry; make bundles with `kiln cache export`"));
    }
    const std::string encoded = reader.read(*member);
    if (!name->decode(encoded)) refuse(file, text::cat(path, " is damaged; copy or export the bundle again"));
    visit(*name, encoded);
  }
  return skipped;
}

}  // namespace

Tally export_bundle(const std::vector<Surveyed>& entries, const Path& file) {
  std::map<EntryName, const Folder*> sources;
  for (const Surveyed& entry : entries) sources.emplace(entry.file.name, &entry.folder);

  TarWriter writer(file);
  Tally written;
  for (const auto& [name, folder] : sources) {
    const Loaded loaded = folder->load(name);
    if (loaded.state != Loaded::State::sound) {
      throw Error(ErrorCode::bad_file,
                  text::cat(folder->path_of(name), " was removed or damaged during the export; run it again"));
    }
    const std::string encoded = encode(name.key, loaded.entry);
    writer.add(name.path(), encoded);
    written.add(encoded.size());
  }
  writer.finish();
  return written;
}

Imported import_bundle(const Path& file, const Folder& folder, std::uint64_t max_bytes) {
  Imported result;
  bool has_entries = false;
  result.skipped = read_bundle(file, max_bytes, [&](const EntryName&, std::string_view) { has_entries = true; });
  if (result.skipped > 0 && !has_entries) {
    refuse(file, "it is in another version of the cache format; import it with the kiln that made it");
  }

  read_bundle(file, max_bytes, [&](const EntryName& name, std::string_view encoded) {
    if (folder.load(name).state == Loaded::State::sound) {
      platform::touch(folder.path_of(name));
      result.present.add(encoded.size());
    } else {
      folder.write(name, encoded);
      result.added.add(encoded.size());
    }
  });
  result.evicted = prune(folder, max_bytes).removed;
  return result;
}

}  // namespace kiln::cache
