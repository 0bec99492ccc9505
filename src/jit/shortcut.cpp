#include "jit/shortcut.hpp"

#include <map>
#include <set>

#include "cache/fields.hpp"
#include "jit/source/outside.hpp"
#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using Time = std::chrono::system_clock::time_point;

/// All that decides the key, but for the files on disk.
cache::Key identity_of(const Request& request) {
  const Inputs& inputs = *request.inputs;
  cache::Hasher hasher;
  hasher.add(request.key_without_sources()).add(inputs.source).add(inputs.file).add(Disk().normal("."));
  hasher.add(text::join(inputs.include_dirs, "\n")).add(text::join(inputs.pre_includes, "\n"));
  for (const auto& [name, text] : inputs.headers) hasher.add(name).add(text);
  for (const EmbeddedFile& file : embedded_files()) hasher.add(file.name.starts_with("kiln/") ? file.hash : "");
  return hasher.finish();
}

/// Records are never evicted, so shortcuts share a fixed number of them.
cache::Key record_for(const cache::Key& identity) {
  constexpr unsigned records = 512;
  const std::uint64_t place = (identity.bytes[0] << 8U | identity.bytes[1]) % records;
  return cache::Hasher().add("shortcut 1").add(place).finish();
}

/// Of the files, and of the toolkit that counts for code from this compiler.
cache::Key state_of(const std::vector<std::string>& paths, const Toolkit& toolkit, Time& newest) {
  std::string stamps = text::join(toolkit, "\n");
  for (const std::string& path : paths) {
    const platform::FileStamp stamp = platform::stamp_of(path).value_or(platform::FileStamp{});
    newest = std::max(newest, stamp.changed);
    stamps += cache::little_endian(stamp.number) + cache::little_endian(stamp.bytes) +
              cache::little_endian(stamp.changed.time_since_epoch().count());
  }
  return cache::Key::of(stamps);
}

/// Most paths are not there, and a missing folder stands for all below it.
std::vector<std::string> fewer(const std::vector<std::string>& paths) {
  std::map<std::string, bool, std::less<>> folders;
  const auto exists = [&](std::string_view folder) {
    const auto [known, is_new] = folders.try_emplace(std::string(folder));
    if (is_new) known->second = platform::stamp_of(known->first).has_value();
    return known->second;
  };
  std::set<std::string> kept;
  for (std::string_view path : paths) {
    while (folder_of(path).size() > 1 && !exists(folder_of(path))) path = path.substr(0, folder_of(path).size() - 1);
    kept.emplace(path);
  }
  return {kept.begin(), kept.end()};
}

}  // namespace

bool take_shortcut(Request& request, cache::Store& store, Compilers& compilers) {
  const cache::Key identity = identity_of(request);
  const std::string record = store.find_record(record_for(identity)).value_or("");
  std::string_view rest = record;
  const auto take = [&] { return cache::take_field(rest).value_or(""); };
  if (take() != identity.hex()) return false;
  const auto key = cache::Key::parse(take()), outside = cache::Key::parse(take()), state = cache::Key::parse(take());
  const int compiler = text::parse_number<int>(take()).value_or(0);
  std::vector<std::string> paths;
  while (const auto path = cache::take_field(rest)) paths.emplace_back(*path);

  Time newest;
  if (!key || !outside || state != state_of(paths, compiler != 0 ? compilers.toolkit_of(compiler) : Toolkit(), newest))
    return false;
  request.key = *key;
  request.vouched = {*outside, compiler};
  return true;
}

void leave_shortcut(const Request& request, const CodeInfo& info, cache::Store& store, Compilers& compilers) {
  constexpr std::size_t least_bytes = 1 << 20, least_list_bytes = 8 << 10;
  // Within one tick of a file system's clock, a second write would not show.
  constexpr std::chrono::seconds coarsest_tick{2};
  const Sources* sources = request.sources.get();
  if (sources == nullptr || request.builtin || sources->disk().is_recorded() || !request.cacheable()) return;
  if (sources->bytes() < least_bytes && info.outside.size() < least_list_bytes) return;

  const int compiler = info.outside.empty() ? 0 : info.compiler;
  const Toolkit toolkit = compiler != 0 ? compilers.toolkit_of(compiler) : Toolkit();
  const auto behind = paths_behind(info.outside, *sources, toolkit);
  if (!behind) return;
  const std::vector<std::string> paths = fewer(*behind);
  Time newest;
  const cache::Key state = state_of(paths, toolkit, newest), identity = identity_of(request);
  if (newest + coarsest_tick > request.read_at) return;

  std::string record;
  for (const cache::Key& key : {identity, request.key, cache::Key::of(info.outside), state})
    cache::append_field(record, key.hex());
  cache::append_field(record, text::cat(compiler));
  for (const std::string& path : paths) cache::append_field(record, path);
  store.put_record(record_for(identity), record);
}

}  // namespace kiln::jit
