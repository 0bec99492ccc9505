#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cache/store.hpp"
#include "cuda/driver.hpp"
#include "jit/builder.hpp"
#include "jit/compilers.hpp"
#include "jit/log.hpp"
#include "jit/record.hpp"
#include "jit/settings.hpp"
#include "kiln/runtime.hpp"

namespace kiln::jit {

/// Where CUDA's libraries are looked for.
struct Machine {
  std::filesystem::path driver = cuda::driver_file;
  std::optional<std::vector<std::filesystem::path>> folders{};  ///< default: cuda::library_folders()
};

/// The state of a Runtime. It owns the engines, and a Device points into it.
class Shared : public std::enable_shared_from_this<Shared> {
 public:
  Shared(const Options& options, Machine machine);
  ~Shared();

  static Shared& of(const Runtime& runtime) { return *runtime.shared_; }
  static Runtime runtime(const Options& options, Machine machine) {
    return {std::in_place, std::make_shared<Shared>(options, std::move(machine))};
  }

  /// Loads it at the first call. Throws no_driver or no_device.
  std::shared_ptr<const cuda::Driver> driver();

  Engine& gpu_engine(int index);
  Engine& profile_engine(Profile profile);

  [[nodiscard]] std::vector<std::filesystem::path> cublas_libraries() const;

  const Settings settings;
  Log log;
  cache::Store store;
  Compilers compilers;
  Builder builder;
  Recorder recorder;

  /// Runs before a GPU selects from a ladder that has a key, and may add to its findings.
  void (*try_ladder)(Engine&, const Ladder&) = nullptr;

 private:
  [[nodiscard]] std::vector<std::filesystem::path> library_folders() const;

  Machine machine_;
  std::recursive_mutex mutex_;
  std::shared_ptr<const cuda::Driver> driver_;
  std::optional<Error> driver_error_;
  std::map<int, std::unique_ptr<Engine>> gpus_;
  std::multimap<std::pair<int, int>, std::unique_ptr<Engine>> profiles_;  ///< by capability and smpbo
};

}  // namespace kiln::jit
