// Compares a ladder's kernels with its portable ones, on the GPU at hand.
#pragma once

#include <string>
#include <vector>

#include "jit/findings.hpp"
#include "trial/bench.hpp"

namespace kiln::trial {

struct Verdict {
  std::string rung;
  jit::Findings::Fault fault;  ///< empty if it is right
};

/// The rung's verdict, from `trial` unless it has one and is not tried `again`. A failure of the driver is a fault too.
/// Throws if the rung has faulted, since the process can then use the GPU no more.
jit::Findings::Fault judge(jit::Engine& engine, const Bench& bench, const jit::Ladder& ladder, const Loaded& rung,
                           bool again, const std::function<jit::Findings::Fault()>& trial);

/// Whether the ladder's last rung, which is the portable one, agrees with this one. It is remembered, and only run
/// `again` if so asked. Nothing if the portable rung cannot be had, or a mix has a wrong part.
/// Throws as judge() does.
[[nodiscard]] std::optional<jit::Findings::Fault> check_rung(jit::Engine& engine, const jit::Ladder& ladder,
                                                             const Loaded& rung, bool again = false);

/// Checks the rung that the ladder would get and, while they are wrong, the next ones.
std::vector<Verdict> check(jit::Engine& engine, const jit::Ladder& ladder, bool again = false);

}  // namespace kiln::trial
