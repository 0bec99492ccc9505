#pragma once

#include <functional>
#include <optional>

#include "ggml/program.hpp"

namespace kiln::ggml {

/// Where a program's values are.
struct Bindings {
  std::vector<std::byte*> addresses;
  std::vector<std::optional<Weights>> weights;  ///< for those that lie repacked
};

/// Puts a step on the stream. A product of weights that do not last also waits for it.
void launch(const Device& device, const Step& step, const Bindings& bindings, Stream stream);

[[nodiscard]] Attention attention_of(const step::Attend& step,
                                     const std::function<std::byte*(const Operand&)>& address);

}  // namespace kiln::ggml
