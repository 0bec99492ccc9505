#include "jit/source/outside.hpp"

#include <map>
#include <set>

#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using text::cat;

constexpr char searched = 's', read = 'r', probed = 'p', hiding = 'h';
constexpr std::string_view absent = "-";

std::string short_hash(std::string_view bytes) {
  constexpr std::size_t digits = 16;
  return cache::Key::of(bytes).hex().substr(0, digits);
}

std::string hash_in(const Toolkit& toolkit, std::string_view name) {
  for (const std::filesystem::path& folder : toolkit) {
    try {
      const auto bytes = platform::read_file_if_present(platform::path_of(cat(folder, '/', name)), most_source_bytes);
      if (bytes) return short_hash(*bytes);
    } catch (const Error&) {
      // Ignored: it is a folder, or cannot be read, and the compiler too would go on to the next.
    }
  }
  return std::string(absent);
}

/// The hash of the user's own files that these names find.
std::string replacements(const Sources& own, const std::vector<std::string>& names) {
  const bool can_replace = !own.inputs().headers.empty() || !own.inputs().include_dirs.empty();
  const bool any_is_absolute = std::ranges::any_of(names, is_absolute);
  return (can_replace || any_is_absolute ? Sources(own).include_also(names) : cache::Hasher().finish()).hex();
}

struct Listed {
  std::string_view how, hash, name;

  [[nodiscard]] bool is(char use) const { return how.find(use) != std::string_view::npos; }
  [[nodiscard]] bool is_watched() const { return is(read) || is(probed) || is(hiding); }
};

struct List {
  explicit List(std::string_view text) {
    const auto take = [&](char end) { return text::take_until(text, end); };
    replaced = take('\n');
    while (!text.empty()) {
      const Listed& line = lines.emplace_back(Listed{take(' '), take(' '), take('\n')});
      if (line.is(searched)) searched_names.emplace_back(line.name);
    }
  }

  std::string_view replaced;
  std::vector<Listed> lines;
  std::vector<std::string> searched_names;
};

/// Relative to the innermost of the toolkit's folders that holds it.
std::string name_in(const Toolkit& toolkit, const std::string& path) {
  std::size_t longest = 0;
  for (const std::filesystem::path& folder : toolkit) {
    const std::string prefix = folder.generic_string() + '/';
    if (path.starts_with(prefix)) longest = std::max(longest, prefix.size());
  }
  return platform::path_of(path.substr(longest)).lexically_normal().generic_string();
}

}  // namespace

std::vector<std::string> names_searched_outside(const Sources& own, const Sources& whole) {
  std::set<std::string> names;
  const auto is_search = [](const Sources::Edge& edge) {
    return edge.folder != Sources::beside || edge.to == Sources::nowhere || is_absolute(edge.wanted.name);
  };
  for (const Sources::Edge& edge : whole.edges()) {
    if (is_search(edge)) names.insert(edge.wanted.name);
  }
  for (const Sources::Edge& edge : own.edges()) {
    if (is_search(edge)) names.erase(edge.wanted.name);
  }
  return {names.begin(), names.end()};
}

std::string list_outside(const Sources& own, const Sources& whole, const Toolkit& toolkit) {
  const std::vector<std::string> names = names_searched_outside(own, whole);
  std::map<std::string, std::set<char>> uses;
  for (const std::string& name : names) uses[name].insert(searched);
  for (const Sources::Visit& visit : whole.visits()) {
    if (visit.origin == Origin::toolkit) uses[name_in(toolkit, visit.path)].insert(read);
  }
  for (const Sources::Edge& edge : own.edges()) {
    if (edge.wanted.probe && edge.to == Sources::nowhere) uses[edge.wanted.name].insert(probed);
  }
  // A header that appeared beside one of the toolkit's would hide what its quoted include finds now.
  for (const Sources::Edge& edge : whole.edges()) {
    const Sources::Visit& from = whole.visits()[edge.from];
    if (from.origin == Origin::toolkit && edge.wanted.quoted && edge.folder != Sources::beside)
      uses[name_in(toolkit, cat(folder_of(from.path), edge.wanted.name))].insert(hiding);
  }
  if (uses.empty()) return {};

  std::string list = replacements(own, names) + '\n';
  for (const auto& [name, how] : uses) {
    const bool is_watched = how != std::set{searched};
    list += cat(text::join(how, ""), ' ', is_watched ? hash_in(toolkit, name) : absent, ' ', name, '\n');
  }
  return list;
}

std::string changed_outside(std::string_view text, const Sources& own, const Toolkit& toolkit) {
  if (text.empty()) return {};
  const List list(text);
  for (const Listed& line : list.lines) {
    if (toolkit.empty() || !line.is_watched()) continue;
    if (const std::string now = hash_in(toolkit, line.name); now != line.hash && (now != absent || line.is(probed)))
      return cat("the toolkit's ", line.name);
  }
  return replacements(own, list.searched_names) == list.replaced ? "" : "a header that replaces one of the toolkit's";
}

std::optional<std::vector<std::string>> paths_behind(std::string_view text, Sources own, const Toolkit& toolkit) {
  const List list(text);
  own.include_also(list.searched_names);
  if (own.has_whole_folders()) return std::nullopt;
  std::vector<std::string> paths = own.disk().asked();
  for (const Listed& line : list.lines) {
    for (const std::filesystem::path& folder : toolkit) {
      if (line.is_watched()) paths.push_back(cat(folder, '/', line.name));
    }
  }
  return paths;
}

}  // namespace kiln::jit
