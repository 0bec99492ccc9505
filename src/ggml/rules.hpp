// One rule for each of ggml's operations. A rule only says what the node means: the operation knows what it can do.
#pragma once

#include <string_view>
#include <unordered_map>

#include "ggml/node.hpp"

namespace kiln::ggml {

using Rule = void (*)(Node&);
using Rules = std::unordered_map<std::string_view, Rule>;

/// Null for an operation that kiln lacks.
[[nodiscard]] Rule rule_for(std::string_view operation);

// Each family has a file.
[[nodiscard]] Rules attention_rules();
[[nodiscard]] Rules map_rules();
[[nodiscard]] Rules product_rules();
[[nodiscard]] Rules recurrent_rules();
[[nodiscard]] Rules reduce_rules();
[[nodiscard]] Rules rope_rules();
[[nodiscard]] Rules row_rules();
[[nodiscard]] Rules shape_rules();
[[nodiscard]] Rules window_rules();

}  // namespace kiln::ggml
