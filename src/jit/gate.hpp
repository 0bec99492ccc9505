#pragma once

#include <optional>
#include <string>

#include "jit/ladder.hpp"

namespace kiln::jit {

/// Why a rung is passed over.
struct Objection {
  enum class Kind {
    ordinary,  ///< the rung is not meant for this GPU, problem or precision
    notable,   ///< the user loses speed, and might get it back
    faulty,    ///< it has failed its check on this GPU
    no_compiler,
    not_cached,
  };

  Kind kind;
  std::string reason;
};

/// Compares what a rung declares with a profile. It reads no source and knows no compiler.
std::optional<Objection> gate(const Rung& rung, const Profile& profile, Precision lowest_allowed);

}  // namespace kiln::jit
