#include "jit/gate.hpp"

#include "platform/text.hpp"
#include "target/features.hpp"

namespace kiln::jit {

using text::cat;

std::optional<Objection> gate(const Rung& rung, const Profile& profile, Precision lowest_allowed) {
  constexpr int most_threads = 1024;
  using Kind = Objection::Kind;

  if (!rung.unfit.empty()) return Objection{Kind::ordinary, rung.unfit};
  for (const Candidate& kernel : rung.kernels) {
    for (const Feature need : kernel.needs) {
      if (auto reason = target::why_absent(need, profile); !reason.empty()) return Objection{Kind::ordinary, reason};
    }
  }
  if (rung.precision > lowest_allowed) {
    return Objection{Kind::ordinary, cat("has precision class ", name(rung.precision), ", and the lowest allowed is ",
                                         name(lowest_allowed), " (KILN_PRECISION)")};
  }
  for (const Candidate& kernel : rung.kernels) {
    if (kernel.shared_bytes < 0 || kernel.threads < 0) {
      throw Error(ErrorCode::invalid_argument, cat(rung.name, " asks for ", kernel.shared_bytes, " shared bytes and ",
                                                   kernel.threads, " threads; neither can be negative"));
    }
    if (kernel.threads > most_threads) {
      return Objection{Kind::notable,
                       cat("needs ", kernel.threads, " threads a block, and the limit is ", most_threads)};
    }
    if (kernel.shared_bytes > profile.smpbo) {
      return Objection{Kind::notable, cat("needs ", kernel.shared_bytes,
                                          " bytes of shared memory a block, and the limit (smpbo) is ", profile.smpbo)};
    }
  }
  return std::nullopt;
}

}  // namespace kiln::jit
