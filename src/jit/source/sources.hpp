#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "cache/key.hpp"
#include "jit/embedded.hpp"
#include "jit/source/disk.hpp"
#include "jit/source/inputs.hpp"
#include "jit/source/macros.hpp"

namespace kiln::jit {

/// Where a file comes from, in the order of search.
enum class Origin { memory, disk, standard, toolkit };

/// The graph of all files that a candidate may include. It has at least those that the compiler will read.
class Sources {
 public:
  /// A file at one path, which decides what lies beside it.
  struct Visit {
    FilePtr file;
    std::size_t number;  ///< of the file, in the order in which files are met
    Origin origin;
    std::string path;  ///< or the name of a header in memory
  };

  static constexpr std::size_t nowhere = -1, beside = -1;

  /// One include, and what it finds.
  struct Edge {
    std::size_t from;  ///< a visit
    Wanted wanted;
    std::size_t to;      ///< a visit, or nowhere
    std::size_t folder;  ///< its place in the order of search, or beside
  };

  /// The user's own files, which the key covers. A built-in may include all of kernels-src, a user's kernel only
  /// kiln/*. Throws if a file is unusable or a limit is passed.
  Sources(const Candidate& candidate, bool builtin, Disk disk = {});
  Sources(std::shared_ptr<const Inputs> inputs, Disk disk) : Sources(std::move(inputs), std::move(disk), nullptr) {}

  /// The same files, and those that they reach among the standard headers and in these folders of a toolkit.
  [[nodiscard]] Sources with_toolkit(const std::vector<std::filesystem::path>& folders) const;

  /// Follows these names too, as if the main file included them in angle brackets. Returns a hash of what that adds.
  cache::Key include_also(const std::vector<std::string>& names);

  /// Adds every text in the include folders and in memory. Throws if they pass the limits.
  void include_whole_folders();

  /// Hash the main file and the rest. Neither holds a path, so sources hash the same wherever they lie.
  void hash_main(cache::Hasher& hasher) const;
  void hash_headers(cache::Hasher& hasher) const;

  [[nodiscard]] const Inputs& inputs() const { return *inputs_; }
  [[nodiscard]] const std::vector<Visit>& visits() const { return visits_; }  ///< the main file is the first
  [[nodiscard]] const std::vector<Edge>& edges() const { return edges_; }
  [[nodiscard]] const std::vector<const EmbeddedFile*>& embedded() const { return embedded_; }
  [[nodiscard]] const std::vector<std::size_t>& pre_included() const { return pre_included_; }  ///< edges
  [[nodiscard]] const Disk& disk() const { return disk_; }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] bool has_whole_folders() const { return has_whole_folders_; }

  /// Whether it includes something that the user's own files do not supply.
  [[nodiscard]] bool reaches_outside() const { return reaches_outside_; }

  /// If this is not empty, it says why the graph may lack files.
  [[nodiscard]] const std::string& unknown() const { return unknown_; }

 private:
  struct Folder {
    Origin origin;
    std::string path{};
  };

  /// Where the plain includes of a file's first visit lead: a file's number each, or nowhere.
  struct Numbered {
    FilePtr file;
    std::size_t first_visit;
    std::vector<std::size_t> included{};
  };

  Sources(std::shared_ptr<const Inputs> inputs, Disk disk, const std::vector<std::filesystem::path>* toolkit);

  FilePtr file_at(Origin origin, const std::string& path);
  std::size_t visit(Origin origin, const std::string& path, const FilePtr& file);
  std::size_t look(Origin origin, const std::string& path);
  std::size_t follow(std::size_t from, const Wanted& wanted);
  bool embed(std::string_view name);
  void follow_pre_includes();
  void follow_plain_includes();
  void follow_all();
  std::string follow_macros(Macros& macros);
  void follow_whole(std::size_t from, const Folder& folder, std::size_t place);
  void hash_text(cache::Hasher& hasher, const Numbered& numbered) const;

  std::shared_ptr<const Inputs> inputs_;
  Disk disk_;
  std::vector<Folder> folders_;
  std::map<std::pair<Origin, std::string>, FilePtr> held_;  ///< the texts that are not on disk
  std::vector<Numbered> files_;
  std::unordered_map<const SourceFile*, std::size_t> numbers_;
  std::vector<Visit> visits_;
  std::unordered_map<std::string, std::size_t> visits_by_path_;
  std::size_t followed_ = 0;  ///< visits whose plain includes have their edges
  std::vector<Edge> edges_;
  std::set<std::pair<std::size_t, Wanted>> computed_;
  std::vector<std::size_t> pending_folders_;  ///< visits whose own folders are still to be covered
  std::vector<std::size_t> pre_included_;
  std::vector<const EmbeddedFile*> embedded_;
  std::size_t bytes_ = 0;
  bool is_plain_ = true;  ///< the files' plain includes alone tell the whole graph
  bool has_whole_folders_ = false;
  bool reaches_outside_ = false;
  std::string unknown_;
};

}  // namespace kiln::jit
