#include "jit/sources.hpp"

#include <algorithm>
#include <deque>
#include <optional>

#include "jit/includes.hpp"
#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using platform::Path;
using text::cat;

constexpr std::size_t most_bytes = 64 << 20;
constexpr std::size_t most_files = 10'000;

/// Without a byte order mark, and with line feeds alone, so that a file has one key however it was saved.
std::string normalised(std::string_view text, std::string_view shown) {
  if (text.find('\0') != std::string_view::npos) {
    throw Error(ErrorCode::bad_file, cat(shown, " holds NUL bytes, so it is binary or UTF-16; save it as UTF-8"));
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::string clean;
  clean.reserve(text.size());
  for (auto end = text.find('\r'); end != std::string_view::npos; end = text.find('\r')) {
    clean += text.substr(0, end);
    text.remove_prefix(end + 1);
    if (!text.starts_with('\n')) clean += '\n';
  }
  return clean += text;
}

/// The value of the option at `options[at]` if it has one of these names. `at` moves past a separate value.
std::optional<std::string> value_of(const std::vector<std::string>& options, std::size_t& at,
                                    std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (!options[at].starts_with(name)) continue;
    std::string_view value = text::trim(std::string_view(options[at]).substr(name.size()));
    if (value.starts_with('=')) value.remove_prefix(1);
    return value.empty() && at + 1 < options.size() ? options[++at] : std::string(value);
  }
  return std::nullopt;
}

class Gatherer {
 public:
  Gatherer(const Candidate& candidate, bool builtin) : candidate_(candidate), builtin_(builtin) {}

  Sources gather() {
    read_options();
    read_main();
    // A queue, not recursion, so that a long chain of headers cannot exhaust the stack.
    for (std::size_t i = 0; i < files_.size(); ++i) rewrite(files_[i]);
    if (!sources_.unknown.empty()) return as_given();
    sources_.include_dirs.clear();
    sources_.main = std::move(files_.front().source);
    for (std::size_t i = 1; i < files_.size(); ++i) sources_.headers.push_back(std::move(files_[i].source));
    return std::move(sources_);
  }

 private:
  struct File {
    SourceFile source;
    bool on_disk;
  };

  void read_options() {
    sources_.include_dirs = candidate_.include_dirs;
    const auto& options = candidate_.options;
    for (std::size_t at = 0; at < options.size(); ++at) {
      if (const auto folder = value_of(options, at, {"--include-path", "-I"})) {
        sources_.include_dirs.emplace_back(*folder);
      } else if (const auto file = value_of(options, at, {"--pre-include", "-include"})) {
        sources_.unknown = cat("the option --pre-include=", *file);
        sources_.options.push_back("--pre-include=" + *file);
      } else {
        sources_.options.push_back(options[at]);
      }
    }
  }

  void read_main() {
    if (candidate_.file.empty() == candidate_.source.empty()) {
      throw Error(ErrorCode::invalid_argument, "a candidate needs either a source or a file, and not both");
    }
    if (candidate_.file.empty()) {
      add("", "kernel.cu", candidate_.source, false);
    } else {
      add(identity_of(candidate_.file), candidate_.file, platform::read_file(candidate_.file, most_bytes), true);
    }
    main_as_given_ = files_.front().source;
  }

  static std::string identity_of(const Path& file) {
    std::error_code ignored;
    return cat("disk:", std::filesystem::canonical(file, ignored));
  }

  const std::string& add(const std::string& identity, const std::string& shown, std::string_view text, bool on_disk) {
    bytes_ += text.size();
    if (bytes_ > most_bytes || files_.size() == most_files) {
      throw Error(ErrorCode::invalid_argument, cat("with ", shown, ", the kernel's sources pass the limit of ",
                                                   most_bytes >> 20, " MiB or ", most_files, " files"));
    }
    const std::string& alias = aliases_[identity] = cat("kiln-source-", files_.size());
    files_.push_back({{alias, shown, normalised(text, shown)}, on_disk});
    return alias;
  }

  const std::string* in_memory(const std::string& name) {
    const auto header = candidate_.headers.find(name);
    if (header == candidate_.headers.end()) return nullptr;
    const std::string identity = "memory:" + name;
    const auto known = aliases_.find(identity);
    return known != aliases_.end() ? &known->second : &add(identity, name, header->second, false);
  }

  const std::string* on_disk(const Path& file) {
    std::error_code ignored;
    if (!is_regular_file(file, ignored)) return nullptr;
    const std::string identity = identity_of(file);
    const auto known = aliases_.find(identity);
    return known != aliases_.end() ? &known->second : &add(identity, file, platform::read_file(file, most_bytes), true);
  }

  /// Looks beside the including file, among the headers in memory, then in the include folders.
  const std::string* alias_of(const Include& include, const File& from) {
    const Path name = include.name;
    const Path beside = Path(from.source.shown).parent_path() / name;
    const std::string* alias = nullptr;
    if (include.quoted) alias = from.on_disk ? on_disk(beside) : in_memory(beside.lexically_normal());
    if (alias == nullptr) alias = in_memory(name);
    if (alias == nullptr && name.is_absolute()) alias = on_disk(name);
    for (const Path& folder : sources_.include_dirs) {
      if (alias == nullptr) alias = on_disk(folder / name);
    }
    return alias;
  }

  bool embed(std::string_view name) {
    if (!builtin_ && !name.starts_with("kiln/")) return false;
    const auto files = embedded_files();
    const auto file = std::ranges::find(files, name, &EmbeddedFile::name);
    if (file == files.end()) return false;
    if (std::ranges::find(sources_.embedded, &*file) == sources_.embedded.end()) {
      sources_.embedded.push_back(&*file);
      for (const std::string_view included : text::split(file->includes, ' ')) embed(included);
    }
    return true;
  }

  void rewrite(File& file) {
    const std::string_view original = file.source.text;
    const IncludeScan scan = scan_includes(original);
    if (!scan.unknown.empty() && sources_.unknown.empty()) {
      sources_.unknown = cat("`", scan.unknown, "` in ", file.source.shown);
    }
    std::string rewritten;
    std::size_t copied = 0;
    for (const Include& include : scan.includes) {
      if (embed(include.name)) continue;
      const std::string* alias = alias_of(include, file);
      if (alias == nullptr) {
        sources_.uses_toolkit = true;
        continue;
      }
      const auto start = static_cast<std::size_t>(include.name.data() - original.data());
      rewritten += cat(original.substr(copied, start - copied), *alias);
      copied = start + include.name.size();
      if (*alias == files_.front().source.alias)
        sources_.unknown = cat("the main file, included by ", file.source.shown);
    }
    file.source.text = rewritten += original.substr(copied);
  }

  Sources as_given() {
    sources_.main = main_as_given_;
    for (const auto& [name, text] : candidate_.headers)
      sources_.headers.push_back({name, name, normalised(text, name)});
    for (const EmbeddedFile& file : embedded_files()) embed(file.name);
    if (!candidate_.file.empty()) {
      sources_.include_dirs.insert(sources_.include_dirs.begin(), candidate_.file.parent_path() / ".");
    }
    sources_.uses_toolkit = true;
    return std::move(sources_);
  }

  const Candidate& candidate_;
  bool builtin_;
  Sources sources_;
  SourceFile main_as_given_;
  std::deque<File> files_;
  std::map<std::string, std::string> aliases_;
  std::size_t bytes_ = 0;
};

}  // namespace

Sources gather_sources(const Candidate& candidate, bool builtin) { return Gatherer(candidate, builtin).gather(); }

}  // namespace kiln::jit
