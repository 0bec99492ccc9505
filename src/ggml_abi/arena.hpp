#pragma once

#include <memory>
#include <new>
#include <vector>

#include "ggml_abi/functions.hpp"
#include "kiln/format.hpp"

namespace kiln::ggml {

/// A context of ggml's for a small graph, whose tensors get no data.
class Arena {
 public:
  explicit Arena(const abi::Functions& ggml)
      : ggml_(ggml), context_(ggml.init({memory_.size(), memory_.data(), true}), ggml.free) {
    if (!context_) throw std::bad_alloc();
  }

  [[nodiscard]] abi::Context* context() const { return context_.get(); }

  [[nodiscard]] abi::Tensor* floats(const std::array<std::int64_t, 4>& sizes) const {
    return ggml_.new_tensor(context(), static_cast<int>(Format::f32), static_cast<int>(sizes.size()), sizes.data());
  }
  [[nodiscard]] abi::Graph* graph(std::size_t nodes) const { return ggml_.new_graph_custom(context(), nodes, false); }

  /// Whether `count` values at this address lie in the context.
  template <class T>
  [[nodiscard]] bool holds(const T* values, std::size_t count) const {
    const auto offset = reinterpret_cast<std::uintptr_t>(values) - reinterpret_cast<std::uintptr_t>(memory_.data());
    return offset <= memory_.size() && count <= (memory_.size() - offset) / sizeof(T);  // NOLINT(*-sizeof-expression)
  }

 private:
  const abi::Functions& ggml_;
  std::vector<std::byte> memory_ = std::vector<std::byte>(32 << 10);
  std::unique_ptr<abi::Context, void (*)(abi::Context*)> context_;
};

}  // namespace kiln::ggml
