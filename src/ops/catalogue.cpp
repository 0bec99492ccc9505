#include "ops/catalogue.hpp"

#include "ops/attention/plan.hpp"
#include "ops/conv/convolution.hpp"
#include "ops/general.hpp"
#include "ops/linear/indexer.hpp"
#include "ops/matmul/mix.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/recorded.hpp"
#include "ops/recurrent/chunked.hpp"
#include "ops/reduce/norm.hpp"
#include "ops/rope/rope.hpp"
#include "ops/rows/conversion.hpp"

namespace kiln::ops {
namespace {

std::vector<jit::Ladder> joined(std::vector<jit::Ladder> first, std::vector<jit::Ladder> second) {
  std::ranges::move(second, std::back_inserter(first));
  return first;
}

/// A store into this format may be fused with the rope before it.
std::vector<jit::Ladder> with_cache_stores(Format format) {
  std::vector<jit::Ladder> ladders = conversion_ladders(format);
  if (std::ranges::count(quantizable_formats, format) > 0) ladders.push_back(quantised_cache_ladder());
  return ladders;
}

}  // namespace

std::vector<jit::Ladder> ladders_of(const jit::Problem& problem, const Profile& profile) {
  const auto value = [&](const std::string& name) { return static_cast<int>(recorded_value(problem, name)); };
  const auto format = [&](const std::string& name) { return static_cast<Format>(value(name)); };
  const std::string& operation = problem.operation;

  if (operation == "matmul") {
    Bucket kind{.too_wide_for_f16 = problem.values.contains("too_wide"),
                .epilogue = Expression::recorded(problem, "epilogue")};
    if (problem.values.contains("rounding")) kind.rounding = static_cast<Rounding>(value("rounding"));
    const auto size = [&](const std::string& name) { return recorded_value(problem, name, 0, INT64_MAX); };
    const WeightsShape shape{format("format"), size("rows"), size("columns"), size("matrices")};
    std::vector<jit::Ladder> ladders = matmul_ladders(profile, shape, kind);
    if (std::exchange(kind.epilogue, {}).functions.empty()) return ladders;
    return joined(std::move(ladders), matmul_ladders(profile, shape, kind));
  }
  if (operation == "mixed_matmul") return mix_ladders(problem, profile);
  if (operation == "views")
    return joined(strided_ladders(profile, format("format")), with_cache_stores(format("format")));
  if (operation == "attention")
    return attention_ladders(profile, format("kv_format"), format("value_format"), value("head_size"),
                             problem.values.contains("value_size") ? value("value_size") : 0);
  if (operation == "masked_attention") return {form_ladder(problem, profile)};
  if (operation == "conversions") return with_cache_stores(format("format"));
  if (problem == quantised_cache_problem()) return {quantised_cache_ladder()};
  if (operation == "weight_rows") return table_ladders(format("format"));
  // At another token count, a generated kernel may not fit, and the general ones then serve.
  if (operation == "map") return joined({MapKey::recorded(problem).ladder(profile)}, general_ladders());
  if (operation == "norm") return joined({recorded_norm(problem)}, general_ladders());
  if (operation == "indexer") return {indexer_ladder(profile, format("format"))};
  if (operation == "conv") return joined({convolution_ladder(profile)}, general_ladders(problem));
  if (operation == "recurrent") return joined(chunked_ladders(), general_ladders(problem));
  if (std::vector<jit::Ladder> general = general_ladders(problem); !general.empty()) return general;
  throw Error(ErrorCode::bad_file, text::cat("this kiln has no operation '", operation, "'; record again"));
}

}  // namespace kiln::ops
