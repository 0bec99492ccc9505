#include "ggml/rules.hpp"

namespace kiln::ggml {
namespace {

Rules all_rules() {
  Rules all;
  for (const auto family : {attention_rules, map_rules, product_rules, recurrent_rules, reduce_rules, rope_rules,
                            row_rules, shape_rules, window_rules})
    all.merge(family());
  return all;
}

}  // namespace

Rule rule_for(std::string_view operation) {
  static const auto* const rules = new Rules(all_rules());
  const auto found = rules->find(operation);
  return found != rules->end() ? found->second : nullptr;
}

}  // namespace kiln::ggml
