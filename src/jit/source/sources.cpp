#include "jit/source/sources.hpp"

#include <algorithm>

#include "jit/source/standard.hpp"
#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using platform::Path;
using text::cat;

bool is_on_disk(Origin origin) { return origin == Origin::disk || origin == Origin::toolkit; }

void require_text(const SourceFile& file, std::string_view path) {
  if (!file.binary) return;
  throw Error(ErrorCode::bad_file, cat(path, " holds NUL bytes, so it is binary or UTF-16; save it as UTF-8"));
}

bool defines_probe(const Inputs& inputs) {
  return std::ranges::any_of(inputs.definitions, [](const std::string& definition) {
    return definition.find("__has_include") != std::string::npos;
  });
}

}  // namespace

Sources::Sources(const Candidate& candidate, bool builtin, Disk disk)
    : Sources(std::make_shared<Inputs>(candidate, builtin), std::move(disk), nullptr) {}

Sources Sources::with_toolkit(const std::vector<Path>& folders) const { return {inputs_, disk_, &folders}; }

Sources::Sources(std::shared_ptr<const Inputs> inputs, Disk disk, const std::vector<Path>* toolkit)
    : inputs_(std::move(inputs)), disk_(std::move(disk)), folders_{{Origin::memory}} {
  for (const std::string& folder : inputs_->include_dirs) folders_.push_back({Origin::disk, folder});
  if (toolkit != nullptr) {
    folders_.push_back({Origin::standard});
    for (const Path& folder : *toolkit) folders_.push_back({Origin::toolkit, folder.generic_string() + '/'});
  }

  const std::string& path = inputs_->file;
  const Origin origin = path.empty() || inputs_->headers.contains(path) ? Origin::memory : Origin::disk;
  const FilePtr main = path.empty() ? std::make_shared<SourceFile>(inputs_->source) : file_at(origin, path);
  if (!main) {
    if (!disk_.is_recorded()) platform::read_file(platform::path_of(path), 0);  // for the system's reason
    throw Error(ErrorCode::bad_file, cat("cannot read ", path));
  }
  visit(origin, path.empty() ? "kernel.cu" : path, main);
  follow_pre_includes();
  follow_all();
}

FilePtr Sources::file_at(Origin origin, const std::string& path) {
  if (origin == Origin::disk) return disk_.find(path);
  if (origin == Origin::toolkit) return disk_.find_on_machine(path);
  const auto& texts = origin == Origin::memory ? inputs_->headers : standard_headers();
  const auto text = texts.find(path);
  if (text == texts.end()) return nullptr;
  FilePtr& file = held_[{origin, path}];
  if (!file) file = std::make_shared<SourceFile>(text->second);
  return file;
}

std::size_t Sources::visit(Origin origin, const std::string& path, const FilePtr& file) {
  const auto [number, is_new_file] = numbers_.try_emplace(file.get(), files_.size());
  const std::string place = cat(number->second, ' ', is_on_disk(origin) ? disk_.normal(path) : path);
  const auto [known, is_new] = visits_by_path_.try_emplace(place, visits_.size());
  if (!is_new) return known->second;

  if (is_new_file) files_.push_back({file, visits_.size()});
  visits_.push_back({file, number->second, origin, path});
  if (origin <= Origin::disk) require_text(*file, path);
  // A toolkit adds at most as much again.
  const std::size_t allowance = folders_.back().origin > Origin::disk ? 2 : 1;
  bytes_ += is_new_file ? file->text.size() : 0;
  if (bytes_ > allowance * most_source_bytes || visits_.size() > allowance * most_source_files) {
    throw Error(ErrorCode::invalid_argument, cat("with ", path, ", the kernel's sources pass the limit of ",
                                                 most_source_bytes >> 20, " MiB or ", most_source_files, " files"));
  }
  return known->second;
}

std::size_t Sources::look(Origin origin, const std::string& path) {
  const FilePtr file = file_at(origin, path);
  return file ? visit(origin, path, file) : nowhere;
}

/// Looks beside the including file, then in each folder. Returns the visit that it finds, or nowhere.
std::size_t Sources::follow(std::size_t from, const Wanted& wanted) {
  const std::size_t first_edge = edges_.size();
  // Where #include_next begins depends on how its file was found, so it is given every file of that name.
  const auto ends_at = [&](Origin origin, const std::string& path, std::size_t folder) {
    const std::size_t to = look(origin, path);
    if (to != nowhere) edges_.push_back({from, wanted, to, folder});
    return to != nowhere && !wanted.next;
  };
  const Origin origin = visits_[from].origin;
  bool done = false;
  if (is_absolute(wanted.name)) {
    done = ends_at(Origin::memory, wanted.name, 0) || ends_at(Origin::disk, wanted.name, beside);
  } else {
    if (wanted.quoted) {
      std::string path = cat(folder_of(visits_[from].path), wanted.name);
      if (!is_on_disk(origin)) path = platform::path_of(path).lexically_normal().generic_string();
      done = ends_at(origin, path, beside);
    }
    // Where NVRTC may pass over the file beside, the key also covers the one that it would take instead.
    const bool needs_second = done && inputs_->may_skip_own_folder;
    bool found = done && !needs_second;
    for (std::size_t i = 0; i < folders_.size() && !found; ++i)
      found = ends_at(folders_[i].origin, folders_[i].path + wanted.name, i);
    if (needs_second && found && visits_[edges_.back().to].number != visits_[edges_[first_edge].to].number)
      is_plain_ = false;
    done = done || found;
  }
  if (!done) {
    edges_.push_back({from, wanted, nowhere, beside});
    reaches_outside_ = true;
  }
  return edges_[first_edge].to;
}

bool Sources::embed(std::string_view name) {
  if (!inputs_->builtin && !name.starts_with("kiln/")) return false;
  const auto files = embedded_files();
  const auto file = std::ranges::find(files, name, &EmbeddedFile::name);
  if (file == files.end()) return false;
  if (std::ranges::find(embedded_, &*file) == embedded_.end()) {
    embedded_.push_back(&*file);
    for (const std::string_view included : text::split(file->includes, ' ')) embed(included);
  }
  return true;
}

/// As with any compiler, such a file is first looked for in the working directory. Its name is no part of the key.
void Sources::follow_pre_includes() {
  for (const std::string& name : inputs_->pre_includes) {
    is_plain_ = false;
    pre_included_.push_back(edges_.size());
    if (embed(name)) {
      edges_.push_back({0, {name}, nowhere, beside});
    } else if (const std::size_t to = inputs_->headers.contains(name) ? nowhere : look(Origin::disk, name);
               to != nowhere) {
      edges_.push_back({0, {}, to, beside});
    } else {
      follow(0, {name});
    }
  }
}

// A queue, not recursion, so that a long chain of headers cannot exhaust the stack.
void Sources::follow_plain_includes() {
  for (; followed_ < visits_.size(); ++followed_) {
    const FilePtr file = visits_[followed_].file;
    std::vector<std::size_t> included;
    for (const Include& include : file->scan.includes) {
      const std::size_t to =
          embed(include.name) ? nowhere : follow(followed_, {std::string(include.name), include.quoted, include.probe});
      included.push_back(to == nowhere ? nowhere : visits_[to].number);
    }
    Numbered& numbered = files_[visits_[followed_].number];
    if (numbered.first_visit == followed_) {
      numbered.included = std::move(included);
    } else if (numbered.included != included) {
      is_plain_ = false;
    }
  }
}

/// Returns the first directive that has no answer, if any.
std::string Sources::follow_macros(Macros& macros) {
  const bool hides_probes = defines_probe(*inputs_) || std::ranges::any_of(files_, [](const Numbered& one) {
                              return one.file->scan.hides_probes;
                            });
  std::string unanswered;
  for (std::size_t from = 0; from < followed_; ++from) {
    const auto follow_each = [&](const std::optional<std::set<Wanted>>& names, std::string_view operand) {
      if (!names) {
        if (unanswered.empty()) unanswered = cat('`', text::trim(operand), "` in ", visits_[from].path);
        if (computed_.insert({from, {}}).second) pending_folders_.push_back(from);
        return;
      }
      for (const Wanted& wanted : *names) {
        if (wanted.name.empty() || !computed_.insert({from, wanted}).second) continue;
        const std::size_t embedded = embedded_.size();
        if (embed(wanted.name) ? embedded_.size() > embedded : follow(from, wanted) != nowhere) is_plain_ = false;
      }
    };
    const FilePtr file = visits_[from].file;
    for (const ComputedInclude& include : file->scan.computed) {
      reaches_outside_ = true;  // a macro of the toolkit's may decide it
      follow_each(macros.included_by(include), include.operand);
    }
    if (!hides_probes) continue;
    for (const std::string_view condition : file->scan.conditions) follow_each(macros.probed_by(condition), condition);
  }
  return unanswered;
}

/// A file that a macro names may define more macros, so this goes on until nothing new is found.
void Sources::follow_all() {
  constexpr int most_rounds = 32;
  follow_plain_includes();
  const auto needs_macros = [](const Numbered& one) {
    return !one.file->scan.computed.empty() || one.file->scan.hides_probes;
  };
  if (std::ranges::none_of(files_, needs_macros) && !defines_probe(*inputs_)) return;

  Macros macros;
  for (const std::string& definition : inputs_->definitions) macros.define(definition);
  std::string unanswered;
  try {
    for (std::size_t round = 0, defined = 0, seen = 0; seen < visits_.size(); ++round) {
      seen = visits_.size();
      for (; defined < files_.size(); ++defined) {
        for (const std::string_view definition : files_[defined].file->scan.definitions) macros.define(definition);
      }
      if (std::string found = follow_macros(macros); unanswered.empty()) unanswered = std::move(found);
      if (round == most_rounds && unanswered.empty()) unanswered = "a long chain of macros";
      if (!unanswered.empty()) include_whole_folders();
      follow_plain_includes();
    }
  } catch (const Error& error) {
    if (unanswered.empty()) throw;
    unknown_ = cat("cannot tell which file ", unanswered, " names, nor cover all that it might: ", error.what());
  }
}

void Sources::follow_whole(std::size_t from, const Folder& folder, std::size_t place) {
  std::vector<std::string> names;
  if (is_on_disk(folder.origin)) {
    names = folder.origin == Origin::disk ? disk_.files_below(folder.path) : Disk().files_below(folder.path);
  } else {
    for (const auto& [name, text] : folder.origin == Origin::memory ? inputs_->headers : standard_headers()) {
      if (name.starts_with(folder.path)) names.push_back(name.substr(folder.path.size()));
    }
  }
  for (const std::string& name : names) {
    const FilePtr file = file_at(folder.origin, folder.path + name);
    if (file && !file->binary) edges_.push_back({from, {name}, visit(folder.origin, folder.path + name, file), place});
  }
}

void Sources::include_whole_folders() {
  is_plain_ = false;
  reaches_outside_ = true;
  for (const std::size_t from : std::exchange(pending_folders_, {}))
    follow_whole(from, {visits_[from].origin, std::string(folder_of(visits_[from].path))}, beside);
  if (std::exchange(has_whole_folders_, true)) return;
  for (std::size_t i = 0; i < folders_.size(); ++i) follow_whole(0, folders_[i], i);
  follow_plain_includes();
}

}  // namespace kiln::jit
