#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kiln/matmul.hpp"
#include "kiln/runtime.hpp"

namespace kiln {

struct WarmProgress {
  std::size_t done = 0;
  std::size_t total = 0;
  std::string kernel{};  ///< the one just finished
};

/// What to have in the cache.
struct WarmRequest {
  std::vector<Device> devices{};        ///< GPUs or profiles
  std::vector<WeightsShape> weights{};  ///< at every token count; no rows and columns: any shape of the format
  std::vector<Format> kv_formats{};     ///< attention and the rest of a layer, for these KV caches
  std::vector<int> head_sizes{};        ///< of that attention; default: all
  std::vector<Format> views{};          ///< products of tensors of these formats; a vision encoder's are f32
  std::vector<std::vector<Candidate>> kernels{};  ///< your own, each as given to Device::kernel
  std::vector<std::filesystem::path> records{};   ///< files that KILN_RECORD wrote
  bool general = false;  ///< every general built-in kernel; implied when nothing above is named
  int jobs = 0;          ///< threads; default: all cores
  bool check = false;    ///< compile nothing, and list what is missing
  std::function<void(const WarmProgress&)> progress{};  ///< called from the workers, one call at a time
};

struct WarmResult {
  /// A device for which something could not be built. The rest was.
  struct Skipped {
    std::string target;
    std::string reason;
  };

  std::size_t compiled = 0;
  std::size_t cached = 0;
  std::size_t bytes = 0;  ///< of the code, compiled or cached
  int lowest_driver = 0;  ///< the first driver release that loads all of it, such as 525
  std::vector<Skipped> skipped{};
  std::vector<std::string> missing{};  ///< what is not cached: with `check`, or because the cache did not keep it
};

/// Fills the cache in the background. A kernel that the program asks for meanwhile goes first.
class KILN_API Warmup {
 public:
  explicit Warmup(const WarmRequest& request);
  Warmup(Warmup&& other) noexcept;
  Warmup& operator=(Warmup&& other) noexcept;
  ~Warmup();  ///< drops what has not begun and waits for the rest

  /// Throws the first compile error, after all else has been built.
  WarmResult wait();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln
