#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

namespace kiln::ggml {

/// What the variables say about the backend.
struct Switches {
  // The words of KILN_GGML_DEBUG.
  bool fuse = true;
  bool capture = true;
  bool list_steps = false;
  bool yields_cores = true;          ///< the background compiles, while the host runs graphs
  bool twice = false;                ///< each GPU shows as two, to try a split by layers on one
  bool use_cpu = true;               ///< for nodes that ggml could not move there itself
  std::set<std::string> declined{};  ///< operations in lower case, or "all"

  /// GGML_CUDA_P2P. As in ggml-cuda it must be asked for, since some mainboards corrupt such copies.
  bool peer_access = false;

  /// From this many tokens on, sending weights that the host holds to the GPU beats multiplying where they are.
  std::int64_t least_tokens_to_upload = 32;

  [[nodiscard]] bool declines(std::string_view operation) const;

  /// Both throw for a value that is not understood.
  static Switches parse(std::string_view words);
  static Switches of_environment();
};

}  // namespace kiln::ggml
