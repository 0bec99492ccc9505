#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/key.hpp"
#include "jit/source/sources.hpp"
#include "kiln/kernel.hpp"

namespace kiln::jit {

/// One compile for one compute capability: all that decides its code, except the compiler and the toolkit's headers.
struct Request {
  /// Throws if the candidate's definitions or options are unusable. It has no key until it is read.
  static Request unread(const Candidate& candidate, bool builtin, int capability, bool pdl_allowed);

  /// The same, and read from this machine's files.
  Request(const Candidate& candidate, bool is_builtin, int gpu_capability, bool pdl_is_allowed);

  /// Gathers the sources and makes the key. Throws if a file is unusable.
  void read(const Disk& disk);

  [[nodiscard]] bool cacheable() const { return !sources || sources->unknown().empty(); }
  [[nodiscard]] cache::Key key_without_sources() const;

  /// Caches of the first release have a kernel under its entry as it was typed. Nothing if that is the key.
  [[nodiscard]] std::optional<cache::Key> key_as_typed() const;

  /// Whether it gets PDL, if the compiled target has that.
  [[nodiscard]] bool pdl() const;

  /// The same request for another GPU, or for one kernel.
  [[nodiscard]] Request for_capability(int other) const;
  [[nodiscard]] Request for_entry(const std::string& entry) const;

  std::string name;                  ///< for messages, and no part of the key
  std::vector<std::string> entries;  ///< none stands for every kernel of the source
  std::shared_ptr<const Inputs> inputs;
  std::vector<std::string> options;  ///< with the definitions
  int capability = 0;
  int shared_bytes = 0;
  bool builtin = false;
  bool enrolled = false;  ///< the candidate asks for PDL
  bool pdl_allowed = false;

  cache::Key key;
  std::shared_ptr<const Sources> sources;  ///< null if a shortcut gave the key: such a request can only be looked up
  std::chrono::system_clock::time_point read_at;
  std::pair<cache::Key, int> vouched;  ///< by a shortcut: the hash of an up-to-date `outside`, and its compiler

 private:
  Request() = default;
};

/// An entry as the key has it: with a blank after each comma and between two words, and no other.
std::string respelled(std::string_view entry);

/// What messages call a candidate.
std::string name_of(const Candidate& candidate);

}  // namespace kiln::jit
