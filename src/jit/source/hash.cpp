// How a graph of sources enters the key. Caches hold keys that were made in just this way, so it cannot change.
#include <algorithm>

#include "jit/source/sources.hpp"
#include "platform/text.hpp"

namespace kiln::jit {

/// The text, with the name in each include that finds a file replaced by that file's number.
void Sources::hash_text(cache::Hasher& hasher, const Numbered& numbered) const {
  std::string_view rest = numbered.file->text;
  std::vector<std::string> numbers(numbered.included.size());
  std::vector<std::string_view> pieces;
  for (std::size_t i = 0; i < numbered.included.size(); ++i) {
    if (numbered.included[i] == nowhere) continue;
    const std::string_view name = numbered.file->scan.includes[i].name;
    pieces.emplace_back(rest.data(), name.data());
    pieces.emplace_back(numbers[i] = text::cat("kiln-source-", numbered.included[i]));
    rest.remove_prefix(name.data() + name.size() - rest.data());
  }
  pieces.push_back(rest);
  hasher.add_joined(pieces);
}

void Sources::hash_main(cache::Hasher& hasher) const { hash_text(hasher, files_.front()); }

void Sources::hash_headers(cache::Hasher& hasher) const {
  hasher.add(std::uint64_t{files_.size() - 1});
  for (std::size_t i = 1; i < files_.size(); ++i) hash_text(hasher, files_[i]);
  for (const EmbeddedFile* file : embedded_) hasher.add(file->name).add(file->hash);
  if (is_plain_) return;

  // The order of the folders matters only to an #include_next that has other files than its own to choose from.
  const bool has_next = std::ranges::any_of(edges_, [](const Edge& edge) { return edge.wanted.next; });
  const bool has_order = std::ranges::any_of(edges_, [&](const Edge& edge) {
    return edge.wanted.next && edge.to != nowhere && visits_[edge.to].number != visits_[edge.from].number;
  });
  std::string graph = text::cat(pre_included_.size(), " first\n");
  for (const Edge& edge : edges_) {
    const std::size_t to = edge.to == nowhere ? nowhere : visits_[edge.to].number;
    const std::string_view name = is_absolute(edge.wanted.name) ? std::string_view() : edge.wanted.name;
    const std::size_t folder = has_order || (has_next && edge.folder == beside) ? edge.folder : 0;
    graph += text::cat(edge.from, ' ', edge.to, ' ', to, ' ', folder, ' ', name, '\n');
  }
  hasher.add(graph);
}

cache::Key Sources::include_also(const std::vector<std::string>& names) {
  const std::size_t first_edge = edges_.size(), first_file = files_.size(), first_visit = visits_.size();
  for (const std::string& name : names) follow(0, {name});
  if (visits_.size() > first_visit) follow_all();

  cache::Hasher hasher;
  for (std::size_t i = first_edge; i < edges_.size(); ++i) {
    if (edges_[i].to != nowhere) hasher.add(edges_[i].wanted.name).add(std::uint64_t{visits_[edges_[i].to].number});
  }
  for (std::size_t i = first_file; i < files_.size(); ++i) hasher.add(files_[i].file->text);
  return hasher.finish();
}

}  // namespace kiln::jit
