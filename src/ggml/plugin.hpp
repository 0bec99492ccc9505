#pragma once

#include <memory>
#include <vector>

#include "ggml/gpu.hpp"
#include "jit/shared.hpp"

namespace kiln::ggml {

/// kiln as ggml sees it: a registry of the GPUs that it can serve.
class Plugin {
 public:
  /// Null, after a message that says why, if ggml is not one that kiln can serve or no GPU can be served.
  static std::unique_ptr<Plugin> open(const Lookup& lookup, Options options = {},
                                      const jit::Machine& machine = {}) noexcept;

  [[nodiscard]] abi::Registry* registry() { return &registry_; }

  /// False, after a message, for another ggml than the one that it was opened for.
  [[nodiscard]] bool serves(const Lookup& lookup) const;

  /// Of the files `libggml-cuda*` in its folders, ggml loads only one. Where that is kiln, this registers kiln and then
  /// loads ggml-cuda, so that kiln is the default and both can be used.
  void keep_ggml_cuda();

 private:
  Plugin(const Lookup& lookup, Runtime runtime);
  void add(const Device& device, const Switches& switches);
  void connect_peers() const;
  void announce_rivals() const;
  [[nodiscard]] jit::Log& log() const { return jit::Shared::of(runtime_).log; }

  Host host_;
  Runtime runtime_;
  abi::Registry registry_;
  std::vector<std::unique_ptr<Gpu>> gpus_;
  abi::BufferType pinned_{};
};

}  // namespace kiln::ggml
