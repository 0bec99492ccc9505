#include "ops/catalogue.hpp"

#include "ops/attention/plan.hpp"
#include "ops/general.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/recorded.hpp"
#include "ops/reduce/norm.hpp"
#include "ops/rows/conversion.hpp"

namespace kiln::ops {

std::vector<jit::Ladder> ladders_of(const jit::Problem& problem, const Profile& profile) {
  const auto value = [&](const std::string& name) { return static_cast<int>(recorded_value(problem, name)); };
  const auto format = [&](const std::string& name) { return static_cast<Format>(value(name)); };
  const std::string& operation = problem.operation;

  if (operation == "matmul") {
    Bucket kind{.too_wide_for_f16 = problem.values.contains("too_wide"),
                .epilogue = Expression::recorded(problem, "epilogue")};
    if (problem.values.contains("rounding")) kind.rounding = static_cast<Rounding>(value("rounding"));
    const auto size = [&](const std::string& name) { return recorded_value(problem, name, 0, INT64_MAX); };
    return matmul_ladders(profile, {format("format"), size("rows"), size("columns"), size("matrices")}, kind);
  }
  if (operation == "views") {
    std::vector<jit::Ladder> ladders = strided_ladders(profile, format("format"));
    std::ranges::move(conversion_ladders(format("format")), std::back_inserter(ladders));
    return ladders;
  }
  if (operation == "attention")
    return attention_ladders(profile, format("kv_format"), format("value_format"), value("head_size"),
                             problem.values.contains("value_size") ? value("value_size") : 0);
  if (operation == "conversions") return conversion_ladders(format("format"));
  if (operation == "weight_rows") return table_ladders(format("format"));
  if (operation == "map") return {MapKey::recorded(problem).ladder(profile)};
  if (operation == "norm") return {recorded_norm(problem)};
  if (operation == general_problem().operation) return general_ladders();
  throw Error(ErrorCode::bad_file, text::cat("this kiln has no operation '", operation, "'; record again"));
}

}  // namespace kiln::ops
