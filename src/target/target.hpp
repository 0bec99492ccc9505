// Which code a GPU gets from a compiler. CUDA versions are 1000 * major + 10 * minor.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::target {

/// What NVRTC's --gpu-architecture names.
struct Target {
  enum class Kind { ptx, plain, family, specific, specific_ptx };  ///< compute_90, sm_90, sm_100f, sm_90a, compute_90a

  int architecture = 0;
  Kind kind = Kind::plain;

  [[nodiscard]] bool is_ptx() const { return kind == Kind::ptx || kind == Kind::specific_ptx; }
  [[nodiscard]] std::string name() const;
  static std::optional<Target> parse(std::string_view name);
  bool operator==(const Target&) const = default;
};

/// What one NVRTC can do.
struct Abilities {
  int version = 0;
  std::vector<int> architectures{};
};

/// Where code is to run.
struct Destination {
  int planned = 0;         ///< the capability that kernels are chosen for
  int actual = 0;          ///< that of the GPU, which is higher under KILN_TARGET
  int driver_version = 0;  ///< 0 when any will do
};

/// The target with every instruction that kiln knows this GPU to have.
Target exact_target(int capability);

bool knows(const Abilities& compiler, const Target& target);

/// Whether both the GPU and its driver take this code.
bool loads(const Destination& destination, const Target& target, int compiler_version);

/// Higher is better: a cubin before PTX, then the nearest architecture, then the suffix.
int fitness(const Destination& destination, const Target& target);

/// The fittest target that the compiler knows and the destination loads.
std::optional<Target> choose_target(const Destination& destination, const Abilities& compiler);

/// The NVRTC to install for a destination, such as "11.8"; empty if its driver is too old for any.
std::string compiler_to_install(const Destination& destination);

/// What gets a GPU its exact target: "install NVRTC 12.9", or "update the driver and NVRTC".
std::string upgrade_for(const Destination& destination);

}  // namespace kiln::target
