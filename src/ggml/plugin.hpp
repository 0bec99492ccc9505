#pragma once

#include <memory>
#include <vector>

#include "ggml/card.hpp"
#include "jit/shared.hpp"

namespace kiln::ggml {

/// kiln as ggml sees it: a registry of the GPUs that it can serve.
class Plugin {
 public:
  /// Null, after a message that says why, if ggml is not one that kiln knows or no GPU can be served.
  static std::unique_ptr<Plugin> open(const Lookup& lookup, Options options = {},
                                      const jit::Machine& machine = {}) noexcept;

  [[nodiscard]] abi::Registry* registry() { return &registry_; }

 private:
  Plugin(const Lookup& lookup, Options options, const jit::Machine& machine);
  void add(const Device& device, const Switches& switches);

  Host host_;
  Runtime runtime_;
  abi::Registry registry_;
  std::vector<std::unique_ptr<Card>> cards_;
  Card::BufferType pinned_{};
};

}  // namespace kiln::ggml
