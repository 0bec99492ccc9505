#include "ggml/needs.hpp"

#include "ops/attention/plan.hpp"
#include "ops/catalogue.hpp"
#include "ops/general.hpp"

namespace kiln::ggml {

using Kind = Need::Kind;

std::vector<Need> needs_of(const Step& step) {
  if (const auto* product = std::get_if<step::Product>(&step)) {
    return {{.kind = product->experts ? Kind::experts : Kind::weights,
             .format = std::get<Format>(product->parts[0].weights.type),
             .rounding = product->rounding}};
  }
  if (const auto* product = std::get_if<step::ViewProduct>(&step)) {
    return {{Kind::view_products, std::get<Format>(product->a.type)}};
  }
  if (const auto* attend = std::get_if<step::Attend>(&step)) {
    const AttentionShape shape = shape_of(*attend);
    return {{Kind::attention, shape.key_format, std::get<Format>(attend->v.type),
             std::max(shape.head_size, shape.value_size)}};
  }
  std::vector<Need> needs{{Kind::layers}};
  const Kind of_blocks = std::holds_alternative<step::GetRows>(step) ? Kind::table : Kind::conversions;
  for (const Use& use : uses_of(step)) {
    if (use.operand->is_quantized()) needs.push_back({of_blocks, std::get<Format>(use.operand->type)});
  }
  return needs;
}

std::vector<jit::Ladder> ladders_of(const Need& need, const Profile& profile) {
  constexpr std::int64_t any_size = 256;  // the kernels do not depend on it
  switch (need.kind) {
    case Kind::weights:
    case Kind::experts:
      return ops::matmul_ladders(profile, {need.format, any_size, any_size, need.kind == Kind::experts ? 2 : 1}, false,
                                 need.rounding);
    case Kind::attention:
      return ops::attention_ladders(profile, need.format, need.value_format, need.head_size);
    case Kind::layers:
      return ops::layer_ladders();
    case Kind::table:
      return ops::table_ladders(need.format);
    case Kind::view_products:
    case Kind::conversions:
      break;
  }
  std::vector<jit::Ladder> ladders = ops::view_ladders(need.format);
  const auto products_end = ladders.begin() + ops::kStridedKernels;
  if (need.kind == Kind::conversions) return {products_end, ladders.end()};
  return {ladders.begin(), products_end};
}

}  // namespace kiln::ggml
