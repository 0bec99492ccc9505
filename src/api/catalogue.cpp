#include "api/catalogue.hpp"

#include <iterator>

#include "formats/weights.hpp"
#include "jit/record.hpp"
#include "ops/attention/operands.hpp"
#include "ops/attention/plan.hpp"
#include "ops/catalogue.hpp"
#include "ops/general.hpp"
#include "platform/text.hpp"

namespace kiln::api {
namespace {

using jit::Ladder;
using jit::Problem;

std::vector<Ladder> ladders_of(const Problem& problem, const Profile& profile) {
  const auto value = [&](const std::string& name) {
    const auto found = problem.values.find(name);
    if (found != problem.values.end()) return found->second;
    throw Error(ErrorCode::bad_file,
                text::cat("a recorded ", problem.operation, " lacks its ", name, "; record again"));
  };
  const auto format = [&](const std::string& name) { return static_cast<Format>(value(name)); };

  if (problem.operation == "matmul") {
    const auto rounding =
        problem.values.contains("rounding") ? static_cast<ops::Rounding>(value("rounding")) : ops::Rounding::any;
    return ops::matmul_ladders(profile, {format("format"), value("rows"), value("columns"), value("matrices")},
                               problem.values.contains("too_wide"), rounding);
  }
  if (problem.operation == "attention") {
    return ops::attention_ladders(profile, format("kv_format"), format("value_format"),
                                  static_cast<int>(value("head_size")));
  }
  if (problem.operation == "layers") return ops::layer_ladders();
  if (problem.operation == "views") return ops::view_ladders(format("format"));
  if (problem.operation == "weight_rows") return ops::table_ladders(format("format"));
  throw Error(ErrorCode::bad_file, text::cat("this kiln has no operation '", problem.operation, "'; record again"));
}

void add_weights(std::vector<Problem>& problems, const WeightsShape& shape) {
  problems.push_back(quant::recorded_problem(shape));
  problems.push_back({"weight_rows", {{"format", static_cast<int>(shape.format)}}});
}

/// Attention on these KV caches, and the rest of a layer.
void add_layers(std::vector<Problem>& problems, std::span<const Format> kv_formats, std::vector<int> head_sizes) {
  if (head_sizes.empty()) head_sizes = {0};
  for (const Format format : kv_formats) {
    for (const int head_size : head_sizes) problems.push_back(ops::attention_problem(format, format, head_size));
    problems.push_back(ops::view_problem(format));
    // llama.cpp rotates keys and values before it quantises them.
    if (block_length(format) > 1) problems.push_back(ops::view_problem(Format::f32));
  }
  if (!kv_formats.empty()) problems.push_back({"layers"});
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

std::vector<Problem> problems_of(const WarmRequest& request) {
  std::vector<Problem> problems;
  for (const WeightsShape& shape : request.weights) add_weights(problems, shape);
  for (const Format format : request.views) problems.push_back(ops::view_problem(format));
  add_layers(problems, request.kv_formats, request.head_sizes);
  add_mixed_caches(problems, request.kv_formats, request.head_sizes);
  const bool names_nothing = request.weights.empty() && request.views.empty() && request.kv_formats.empty() &&
                             request.kernels.empty() && request.records.empty();
  if (request.general || names_nothing) {
    for (const Format format : formats()) {
      add_weights(problems, {.format = format});
      problems.push_back(ops::view_problem(format));
    }
    add_layers(problems, ops::attention_formats, {});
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
