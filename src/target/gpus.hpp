#pragma once

#include <span>
#include <string_view>

#include "kiln/profile.hpp"

namespace kiln::target {

/// How far the built-in kernels have been tested for a GPU.
enum class Evidence { compiled, through_ptx, run };

/// One compute capability.
struct Architecture {
  int capability;
  int smpbo_kib;
  int first_compiler;  ///< NVRTC versions, as 1000 * major + 10 * minor
  int last_compiler;   ///< 0 while the newest still has it
  int family;          ///< the architecture whose `f` code it runs, or 0
  bool tegra;          ///< its cubins do not stand in for another GPU's
  std::string_view generation;
  std::string_view examples;
  Evidence evidence = Evidence::compiled;
};

std::span<const Architecture> architectures();

/// Null for a GPU that kiln does not know.
const Architecture* find_architecture(int capability);

/// What holds for every card of an architecture.
Profile profile_of(const Architecture& architecture);

/// Some cards of capability 7.5 have none, and only their name tells.
inline bool some_lack_tensor_cores(int capability) { return capability == 75; }
bool has_tensor_cores(int capability, std::string_view name);

/// The driver's figure, or the table's if that figure makes no sense.
int sensible_smpbo(int capability, int reported);

/// The first driver release that loads the cubins of a CUDA version, such as 525.
int first_driver_release(int cuda_version);

/// The first driver release that loads the PTX of a CUDA version.
int first_driver_release_for_ptx(int cuda_version);

/// 12080 is "12.8".
std::string version_name(int cuda_version);

}  // namespace kiln::target
