#pragma once

#include <string>
#include <vector>

#include "cache/key.hpp"
#include "jit/sources.hpp"
#include "kiln/kernel.hpp"

namespace kiln::jit {

/// One kernel for one compute capability: all that decides its code, except the compiler.
struct Request {
  /// Reads the candidate's files. Throws if they, its definitions or its options are unusable.
  Request(const Candidate& candidate, bool is_builtin, int gpu_capability, bool allow_pdl);

  [[nodiscard]] bool cacheable() const { return sources.unknown.empty(); }

  std::string name;  ///< for messages, and no part of the key
  std::string entry;
  Sources sources;
  std::vector<std::string> options;  ///< with the definitions
  int capability;
  int shared_bytes;
  bool builtin;
  bool enrolled;  ///< the candidate asks for PDL
  bool pdl;       ///< and gets it, if the compiled target has it
  cache::Key key;
};

/// What messages call a candidate.
std::string name_of(const Candidate& candidate);

}  // namespace kiln::jit
