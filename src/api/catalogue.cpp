#include "api/catalogue.hpp"

#include <iterator>

#include "jit/record.hpp"
#include "platform/text.hpp"

#if __has_include("ops/catalogue.hpp")
#include "ops/catalogue.hpp"
#endif

namespace kiln::api {
namespace {

using jit::Ladder;
using jit::Problem;

std::int64_t value_of(const Problem& problem, const std::string& name) {
  const auto found = problem.values.find(name);
  if (found == problem.values.end()) {
    throw Error(ErrorCode::bad_file,
                text::cat("a recorded ", problem.operation, " lacks its '", name, "'; record again"));
  }
  return found->second;
}

std::vector<Ladder> ladders_of(const Problem& problem, [[maybe_unused]] const Profile& profile) {
#if __has_include("ops/catalogue.hpp")
  if (problem.operation == "matmul") {
    return ops::matmul_ladders(profile, {static_cast<Format>(value_of(problem, "format")), value_of(problem, "rows"),
                                         value_of(problem, "columns"), value_of(problem, "matrices")});
  }
#else
  (void)value_of;
#endif
  throw Error(ErrorCode::bad_file, text::cat("this kiln has no operation '", problem.operation, "'; record again"));
}

std::vector<Problem> problems_of(const WarmRequest& request) {
  std::vector<WeightsShape> weights = request.weights;
#if __has_include("ops/catalogue.hpp")
  const bool names_nothing =
      weights.empty() && request.kv_formats.empty() && request.kernels.empty() && request.records.empty();
  if (request.general || names_nothing) {
    for (const Format format : formats()) weights.push_back({.format = format});
  }
#endif
  std::vector<Problem> problems;
  problems.reserve(weights.size());
  for (const WeightsShape& shape : weights) {
    problems.push_back({"matmul",
                        {{"format", static_cast<int>(shape.format)},
                         {"rows", shape.rows},
                         {"columns", shape.columns},
                         {"matrices", shape.matrices}}});
  }
  return problems;
}

template <class T>
void extend(std::vector<T>& items, std::vector<T> more) {
  std::ranges::move(more, std::back_inserter(items));
}

}  // namespace

jit::Catalogue catalogue_of(const WarmRequest& request) {
  jit::Record wanted{problems_of(request), {}};
  for (const auto& candidates : request.kernels) wanted.ladders.push_back(jit::ladder_of(candidates));
  for (const auto& file : request.records) {
    jit::Record record = jit::read_record(file);
    extend(wanted.problems, std::move(record.problems));
    extend(wanted.ladders, std::move(record.ladders));
  }
  return [wanted = std::move(wanted)](const Profile& profile) {
    std::vector<Ladder> ladders = wanted.ladders;
    for (const Problem& problem : wanted.problems) extend(ladders, ladders_of(problem, profile));
    return ladders;
  };
}

}  // namespace kiln::api
