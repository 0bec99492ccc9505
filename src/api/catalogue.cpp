#include "api/catalogue.hpp"

#include <algorithm>
#include <iterator>

#include "formats/weights.hpp"
#include "jit/record.hpp"
#include "ops/attention/operands.hpp"
#include "ops/attention/plan.hpp"
#include "ops/catalogue.hpp"
#include "ops/linear/indexer.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/rows/conversion.hpp"

namespace kiln::api {
namespace {

using jit::Ladder;
using jit::Problem;

Problem view_problem(Format format) { return ops::problem_of({.format = format, .strided = true}, {}); }

void add_weights(std::vector<Problem>& problems, const WeightsShape& shape) {
  problems.push_back(quant::recorded_problem(shape));
  problems.push_back(ops::table_problem(shape.format));
}

/// Attention on these KV caches, and the rest of a layer.
void add_layers(std::vector<Problem>& problems, std::span<const Format> kv_formats, std::vector<int> head_sizes) {
  if (head_sizes.empty()) head_sizes = {0};
  for (const Format format : kv_formats) {
    for (const int head_size : head_sizes) problems.push_back(ops::attention_problem(format, format, head_size));
    problems.push_back(view_problem(format));
    if (format == Format::f32)  // without fusion, llama.cpp converts such a cache
      for (const int head_size : head_sizes)
        problems.push_back(ops::attention_problem(Format::f16, Format::f16, head_size));
  }
  if (!kv_formats.empty()) problems.push_back(ops::general_problem());
}

/// Keys in one of these formats, and values in another.
void add_mixed_caches(std::vector<Problem>& problems, std::span<const Format> kv_formats, std::vector<int> head_sizes) {
  if (head_sizes.empty()) head_sizes = {0};
  for (const Format keys : kv_formats) {
    for (const Format values : kv_formats) {
      if (keys == values) continue;
      for (const int head_size : head_sizes) problems.push_back(ops::attention_problem(keys, values, head_size));
    }
  }
}

/// What only some architectures have: recurrences, convolutions, sampling and the like.
void add_other_layers(std::vector<Problem>& problems, std::span<const Format> kv_formats) {
  std::ranges::transform(ops::optional_families, std::back_inserter(problems), ops::family_problem);
  std::ranges::transform(kv_formats, std::back_inserter(problems), ops::indexer_problem);
  problems.push_back(ops::indexer_problem(Format::f32));
}

std::vector<Problem> problems_of(const WarmRequest& request, bool of_any_architecture) {
  std::vector<Problem> problems;
  if (of_any_architecture) add_other_layers(problems, request.kv_formats);
  for (const WeightsShape& shape : request.weights) add_weights(problems, shape);
  for (const Format format : request.views) problems.push_back(view_problem(format));
  add_layers(problems, request.kv_formats, request.head_sizes);
  add_mixed_caches(problems, request.kv_formats, request.head_sizes);
  const bool names_nothing = request.weights.empty() && request.views.empty() && request.kv_formats.empty() &&
                             request.kernels.empty() && request.records.empty();
  if (request.general || names_nothing) {
    for (const Format format : formats()) {
      add_weights(problems, {.format = format});
      problems.push_back(view_problem(format));
    }
    add_layers(problems, ops::attention_formats, {});
    add_other_layers(problems, ops::attention_formats);
  }
  return problems;
}

template <class T>
void extend(std::vector<T>& items, std::vector<T> more) {
  std::ranges::move(more, std::back_inserter(items));
}

}  // namespace

jit::Catalogue catalogue_of(const WarmRequest& request, bool of_any_architecture) {
  jit::Record wanted{problems_of(request, of_any_architecture), {}};
  for (const auto& candidates : request.kernels) wanted.ladders.push_back(jit::ladder_of(candidates));
  for (const auto& file : request.records) {
    jit::Record record = jit::read_record(file);
    extend(wanted.problems, std::move(record.problems));
    extend(wanted.ladders, std::move(record.ladders));
  }
  return [wanted = std::move(wanted)](const Profile& profile) {
    std::vector<Ladder> ladders = wanted.ladders;
    for (const Problem& problem : wanted.problems) extend(ladders, ops::ladders_of(problem, profile));
    return ladders;
  };
}

}  // namespace kiln::api
