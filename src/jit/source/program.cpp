#include "jit/source/program.hpp"

#include <map>
#include <ranges>
#include <set>

#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using platform::Path;
using platform::path_of;
using text::cat;
using Edge = Sources::Edge;
using Visit = Sources::Visit;

/// NVRTC looks beside each text for what it includes, and would otherwise open the working
/// directory to those in memory.
constexpr std::string_view nowhere = platform::no_folder;

bool is_held(const Visit& visit) { return visit.origin == Origin::memory || visit.origin == Origin::standard; }

/// For a text that the compiler gets under another name: messages and __FILE__ then have the user's.
std::string with_name(const Visit& visit) {
  std::string name;
  for (const char c : visit.path) {
    if (c == '"' || c == '\\') name += '\\';
    name += c == '\n' || c == '\r' ? ' ' : c;
  }
  return cat("#line 1 \"", name, "\"\n", visit.file->text, '\n');
}

std::string forward_to(std::string_view path) { return cat("#include \"", path, "\"\n"); }

std::string for_compiler(const std::string& path) { return platform::narrow_name(path).value_or(path); }

/// A #line in the main file would turn precompiled headers off.
std::string renamed_main(const Sources& sources) {
  const Visit& main = sources.visits().front();
  return uses_pch(sources.inputs().options) ? main.file->text : with_name(main);
}

/// Each name that finds a text in memory, with its visit. It is `nowhere` if the name finds something else too.
std::map<std::string, std::size_t> names_in_memory(const Sources& sources) {
  std::map<std::string, std::size_t> names;
  for (const Edge& edge : sources.edges()) {
    if (edge.to != Sources::nowhere && is_held(sources.visits()[edge.to])) names.emplace(edge.wanted.name, edge.to);
  }
  for (const Edge& edge : sources.edges()) {
    const auto name = names.find(edge.wanted.name);
    if (name != names.end() && (name->second != edge.to || edge.wanted.next)) name->second = Sources::nowhere;
  }
  return names;
}

void add_folders(cuda::Program& program, const auto& folders) {
  for (const auto& folder : folders) program.options.push_back("--include-path=" + for_compiler(cat(folder)));
}

std::string without_last_separator(const std::string& folder) {
  return folder.size() > 1 ? folder.substr(0, folder.size() - 1) : folder;
}

void add_embedded(cuda::Program& program, const Sources& sources) {
  for (const EmbeddedFile* file : sources.embedded()) program.headers[std::string(file->name)] = file->text;
}

/// Copies of the user's files and of the standard headers, each at the place that its path or name gives it.
class Copies {
 public:
  Copies(const Sources& sources, const Path& root) : sources_(sources), disk_(sources.disk()), root_(root) {}

  [[nodiscard]] Path memory() const { return root_ / "memory/-/-/-/-/-/-/-/-"; }  // room for names that begin with ".."
  [[nodiscard]] Path standard() const { return root_ / "standard"; }

  /// The path is not normalised, since a folder that it leaves by ".." must exist too.
  Path mirror(const std::string& path) {
    const Path whole = is_absolute(path) ? path_of(path) : path_of(disk_.normal(".")) / path_of(path);
    return root_ /
           cat("disk", whole.has_root_name()
                           ? cache::Key::of(text::lower(whole.root_name().string())).hex().substr(0, 4)
                           : "") /
           whole.relative_path();
  }

  Path place_of(const Visit& visit) {
    if (visit.origin == Origin::toolkit) return path_of(visit.path);
    if (visit.origin == Origin::standard) return standard() / visit.path;
    return visit.origin == Origin::disk ? mirror(visit.path) : memory() / path_of(visit.path).relative_path();
  }

  void make_folder(const Path& folder) const {
    if (*folder.lexically_normal().lexically_relative(root_).begin() == "..")
      throw Error(ErrorCode::bad_file, cat("too many \"..\" in ", folder));
    Path made;
    for (const Path& step : folder) platform::make_folders(made /= step, platform::Access::owner);
  }

  /// A second path to one file is a link, which #pragma once knows for the same.
  void write(const Visit& visit) {
    const Path place = place_of(visit);
    std::error_code error;
    if (visit.origin == Origin::toolkit || platform::status_of(place)) return;
    if (folders_.insert(place.parent_path()).second) make_folder(place.parent_path());
    const auto [first, is_first] = places_.try_emplace(visit.number, place);
    if (!is_first) create_hard_link(first->second, place, error);
    if (is_first || error) platform::publish_file(place, with_name(visit), platform::Access::owner);
  }

  void write_all() {
    const std::vector<Visit>& visits = sources_.visits();
    make_folder(place_of(visits.front()).parent_path());
    if (visits.front().origin == Origin::disk) write(visits.front());  // a short name needs a file
    for (const Edge& edge : sources_.edges()) {
      if (edge.to != Sources::nowhere) write(visits[edge.to]);
    }
  }

 private:
  const Sources& sources_;
  Disk disk_;
  Path root_;
  std::set<Path> folders_;
  std::map<std::size_t, Path> places_;  ///< by a file's number
};

}  // namespace

bool can_be_read_in_place(const Sources& sources) {
  const std::vector<Visit>& visits = sources.visits();
  const auto is_misread = [&](const Edge& edge) {
    if (edge.wanted.next && is_held(visits[edge.from])) return true;
    if (edge.to == Sources::nowhere) return false;
    const Visit& found = visits[edge.to];
    if (is_held(found)) return edge.wanted.probe;  // NVRTC 11's __has_include sees only files
    return found.origin == Origin::disk &&
           (!found.file->readable || !platform::narrow_name(found.path) || sources.disk().is_recorded());
  };
  const auto is_ambiguous = [](const auto& name) { return name.second == Sources::nowhere; };
  const bool main_is_gone = visits.front().origin == Origin::disk &&
                            (sources.disk().is_recorded() || !platform::narrow_name(visits.front().path));
  return !main_is_gone && std::ranges::none_of(sources.edges(), is_misread) &&
         std::ranges::none_of(names_in_memory(sources), is_ambiguous);
}

cuda::Program program_in_place(const Sources& sources, const Toolkit& toolkit) {
  const Inputs& inputs = sources.inputs();
  const std::vector<Visit>& visits = sources.visits();
  const bool reads_disk = !inputs.pre_includes.empty() || !std::ranges::all_of(visits, is_held) ||
                          (sources.reaches_outside() && !inputs.builtin);
  cuda::Program program{.name = for_compiler(visits.front().path), .source = visits.front().file->text};
  if (reads_disk && is_held(visits.front())) {
    program.name.assign(nowhere).append("kernel.cu");
    program.source = renamed_main(sources);
  }
  for (const auto& [name, visit] : names_in_memory(sources)) {
    if (visit == Sources::nowhere) continue;
    const std::string place = cat(nowhere, "header-", visits[visit].number);
    program.headers[place] = with_name(visits[visit]);
    program.headers[name] = forward_to(place);
  }
  add_embedded(program, sources);

  if (!reads_disk) program.options.emplace_back("--no-source-include");
  if (!sources.disk().is_recorded())
    add_folders(program, inputs.include_dirs | std::views::transform(without_last_separator));
  if (reads_disk) add_folders(program, toolkit);
  for (const std::string& name : inputs.pre_includes) program.options.push_back("--pre-include=" + name);
  return program;
}

cuda::Program program_in_copies(const Sources& sources, const Toolkit& toolkit, const Path& folder) {
  const Inputs& inputs = sources.inputs();
  const std::vector<Visit>& visits = sources.visits();
  Copies copies(sources, folder);
  copies.write_all();
  const auto place_of = [&](std::size_t visit) {
    return for_compiler(copies.place_of(visits[visit]).generic_string());
  };
  cuda::Program program{.name = place_of(0), .source = renamed_main(sources)};
  for (const Edge& edge : sources.edges()) {
    if (edge.to != Sources::nowhere && is_absolute(edge.wanted.name))
      program.headers[edge.wanted.name] = forward_to(place_of(edge.to));
  }
  add_embedded(program, sources);

  std::vector<Path> folders{copies.memory()};
  for (const std::string& given : inputs.include_dirs) folders.push_back(copies.mirror(given));
  folders.push_back(copies.standard());
  for (const Path& made : folders) copies.make_folder(made);
  add_folders(program, folders);
  add_folders(program, toolkit);
  for (const std::size_t index : sources.pre_included()) {
    const Edge& edge = sources.edges()[index];
    program.options.push_back("--pre-include=" + (edge.to != Sources::nowhere ? place_of(edge.to) : edge.wanted.name));
  }
  return program;
}

}  // namespace kiln::jit
