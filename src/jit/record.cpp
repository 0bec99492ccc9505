#include "jit/record.hpp"

#include "jit/record_text.hpp"
#include "jit/source/outside.hpp"
#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using namespace record;
using text::cat;

std::string line_of(const json& document) {
  return document.dump(-1, ' ', false, json::error_handler_t::replace) + '\n';
}

/// The user's files, with those that the toolkit's headers would find in place of their own. Without a toolkit to
/// tell which those are, that is every file of the include folders.
Sources all_that_may_be_read(const Candidate& candidate, bool builtin, const Disk& disk, Compilers& compilers) {
  Sources sources(candidate, builtin, disk);
  if (!sources.unknown().empty()) throw Error(ErrorCode::invalid_argument, "kiln " + sources.unknown());
  const Inputs& inputs = sources.inputs();
  if (builtin || !sources.reaches_outside() || (inputs.include_dirs.empty() && inputs.headers.empty())) return sources;

  std::set<Toolkit> toolkits;
  for (const auto& compiler : compilers.all()) {
    if (!compiler->include_dirs.empty()) toolkits.insert(compiler->include_dirs);
  }
  Sources own = sources;
  for (const Toolkit& toolkit : toolkits) sources.include_also(names_searched_outside(own, own.with_toolkit(toolkit)));
  if (!toolkits.empty()) return sources;
  try {
    sources.include_whole_folders();
    return sources;
  } catch (const Error&) {
    return own;  // the folders pass the limits, and nearly always nothing more of them is read
  }
}

/// The lines of one ladder. Each text of a file has a line of its own, which many ladders may share.
class Lines {
 public:
  explicit Lines(Compilers& compilers) : compilers_(compilers) {}

  std::vector<std::string> of(const Ladder& ladder) {
    json out = json::object();
    if (!ladder.problem.operation.empty()) {
      out["operation"] = ladder.problem.operation;
      out["values"] = ladder.problem.values;
    } else {
      out["subject"] = ladder.subject;
      out["builtin"] = ladder.builtin;
      out["rungs"] = json::array();
      for (const Rung& rung : ladder.rungs) {
        if (rung.unfit.empty()) out["rungs"].push_back(rung_to_json(rung, ladder.builtin));
      }
    }
    if (ladder.ptx) out["ptx"] = true;
    if (ladder.preferred) out["preferred"] = *ladder.preferred;
    if (!files_.empty()) out["disk"] = disk_to_json();
    out["kiln_record"] = ladder.ptx || ladder.preferred || names_files_ ? version : first_version;
    lines_.push_back(line_of(out));
    return std::move(lines_);
  }

 private:
  json rung_to_json(const Rung& rung, bool builtin) {
    json out = json::object();
    out["name"] = rung.name;
    out["precision"] = name(rung.precision);
    out["cublas"] = rung.uses_cublas;
    out["kernels"] = json::array();
    for (const Candidate& kernel : rung.kernels) out["kernels"].push_back(candidate_to_json(kernel, builtin));
    return out;
  }

  json candidate_to_json(const Candidate& candidate, bool builtin) {
    const Sources sources = all_that_may_be_read(candidate, builtin, disk_, compilers_);
    const Inputs& inputs = sources.inputs();
    std::map<std::string, std::string> headers;
    for (const Sources::Visit& visit : sources.visits()) {
      if (visit.origin == Origin::memory && (visit.number > 0 || !inputs.file.empty()))
        headers[visit.path] = visit.file->text;
    }
    disk_ = sources.disk();
    files_ = disk_.found();

    json out = json::object();
    out["name"] = candidate.name;
    out["entry"] = to_json(candidate.entry);
    out["source"] = to_json(inputs.source);
    out["headers"] = to_json(headers);
    out["definitions"] = to_json(candidate.definitions);
    std::vector<std::string> options = inputs.options;
    for (const std::string& first : inputs.pre_includes) options.push_back("--pre-include=" + first);
    out["options"] = to_json(options);
    out["needs"] = json::array();
    for (const Feature need : candidate.needs) out["needs"].push_back(name(need));
    out["shared_bytes"] = candidate.shared_bytes;
    out["threads"] = candidate.threads;
    out["pdl"] = candidate.pdl;
    names_files_ = names_files_ || !files_.empty() || !inputs.file.empty();
    if (names_files_) {
      out["file"] = to_json(inputs.file);
      out["include_dirs"] = to_json(inputs.include_dirs);
    }
    return out;
  }

  json disk_to_json() {
    std::map<std::string, std::string> hashes, links;
    std::map<const SourceFile*, std::string> first_paths;
    for (const auto& [path, file] : files_) {
      if (file->binary) continue;
      if (const auto [first, is_first] = first_paths.try_emplace(file.get(), path); !is_first) {
        links[path] = first->second;
      } else {
        hashes[path] = cache::Key::of(file->text).hex();
        lines_.push_back(line_of({{"kiln_record", version}, {"hash", hashes[path]}, {"text", to_json(file->text)}}));
      }
    }
    return {{"working_folder", to_json(disk_.normal("."))}, {"files", to_json(hashes)}, {"links", to_json(links)}};
  }

  Compilers& compilers_;
  bool names_files_ = false;
  Disk disk_;
  std::map<std::string, FilePtr> files_;
  std::vector<std::string> lines_;
};

}  // namespace

void Recorder::append(const std::vector<std::string>& lines) {
  const std::scoped_lock lock(mutex_);
  std::string added;
  std::set<cache::Key> keys;
  for (const std::string& line : lines) {
    if (const cache::Key key = cache::Key::of(line); !written_.contains(key) && keys.insert(key).second) added += line;
  }
  if (!added.empty()) platform::append_lines(*file_, added);
  written_.merge(keys);
}

void Recorder::add(const Ladder& ladder) {
  if (!file_) return;
  const auto warn = [&](const Error& error) {
    log_.once(LogLevel::warn, cat("KILN_RECORD misses a request: ", error.what()));
  };
  std::vector<std::string> lines;
  try {
    lines = Lines(compilers_).of(ladder);
  } catch (const Error& error) {
    warn(error);
    lines = {line_of({{"kiln_record", version}, {"subject", ladder.subject}, {"lost", error.what()}})};
  }
  try {
    append(lines);
  } catch (const Error& error) {
    warn(error);
  }
}

}  // namespace kiln::jit
