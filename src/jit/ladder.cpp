#include "jit/ladder.hpp"

#include "jit/request.hpp"

namespace kiln::jit {

Ladder ladder_of(const std::vector<Candidate>& candidates) {
  Ladder ladder{.builtin = false};
  for (const Candidate& candidate : candidates)
    ladder.rungs.push_back({.name = name_of(candidate), .kernels = {candidate}});
  if (!candidates.empty()) ladder.subject = ladder.rungs.front().name;
  return ladder;
}

}  // namespace kiln::jit
