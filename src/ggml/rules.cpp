#include "ggml/rules.hpp"

namespace kiln::ggml {
namespace {

Rules all_rules() {
  Rules all;
  all.merge(attention_rules());
  all.merge(map_rules());
  all.merge(product_rules());
  all.merge(reduce_rules());
  all.merge(rope_rules());
  all.merge(row_rules());
  return all;
}

}  // namespace

Rule rule_for(std::string_view operation) {
  static const auto* const rules = new Rules(all_rules());
  const auto found = rules->find(operation);
  return found != rules->end() ? found->second : nullptr;
}

}  // namespace kiln::ggml
