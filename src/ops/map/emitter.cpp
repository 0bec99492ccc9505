#include "ops/map/emitter.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "ops/general.hpp"
#include "ops/recorded.hpp"
#include "target/features.hpp"

namespace kiln::ops {
namespace {

using gpu::view::Element;
using gpu::view::MapView;
using gpu::view::Reach;
using text::cat;

#define KILN_NAME(name, has_operand, value) #name,
constexpr std::array function_names{KILN_FUNCTIONS(KILN_NAME)};
#undef KILN_NAME

// In the order of their enumerations.
constexpr std::array element_names{"f32", "i32", "f16", "bf16", "bits16"};
constexpr std::array reach_names{"flat", "vector", "broadcast", "strided", "two_rows", "scattered", "staged"};

template <class Names, class Enum>
std::string name_in(const Names& names, Enum value) {
  return names.at(static_cast<std::size_t>(value));
}

std::string function_list(const Expression& expression, std::string_view prefix) {
  std::vector<std::string> names;
  names.reserve(expression.functions.size());
  for (const Function function : expression.functions) names.push_back(cat(prefix, name_in(function_names, function)));
  return text::join(names, ", ");
}

std::string config_of(const MapKey& key) {
  const auto& [rank, width, repeats, box] = key.shape;
  const std::string box_numbers =
      text::join(std::array{box.run_rank, box.segment_end, box.runs, box.segments, box.long_rows}, ", ");
  std::string source =
      cat("struct Config {\n  using Steps = ", key.expression.source(), ";\n", "  static constexpr MapShape kShape{",
          rank, ", ", width, ", ", repeats, ", {", box_numbers, "}};\n", "  static constexpr MapView kViews[] = {\n");
  for (const MapView& view : key.views) {
    source += cat("    {Element::", name_in(element_names, view.element), ", Reach::", name_in(reach_names, view.reach),
                  ", ", int{view.dimensions}, "},\n");
  }
  return source + "  };\n};\n";
}

jit::Problem problem_of(const MapKey& key) {
  const auto& [rank, width, repeats, box] = key.shape;
  jit::Problem problem{"map", {{"rank", rank}, {"width", width}, {"repeats", repeats}, {"run rank", box.run_rank}}};
  if (box.run_rank > 0)
    problem.values.insert({{"segment end", box.segment_end},
                           {"runs", box.runs},
                           {"segments", box.segments},
                           {"long rows", box.long_rows}});
  key.expression.record(problem, "step");
  for (std::size_t i = 0; i < key.views.size(); ++i) {
    problem.values[cat("type ", i)] = static_cast<int>(key.views[i].element);
    problem.values[cat("reach ", i)] = static_cast<int>(key.views[i].reach);
    problem.values[cat("dimensions ", i)] = key.views[i].dimensions;
  }
  return problem;
}

}  // namespace

Expression Expression::of(std::span<const ChainStep> chain) {
  Expression expression{std::vector<Function>(chain.size())};
  std::ranges::transform(chain, expression.functions.begin(), &ChainStep::function);
  return expression;
}

int Expression::operands() const { return static_cast<int>(std::ranges::count_if(functions, takes_operand)); }

std::string Expression::source() const { return cat("Chain<", function_list(*this, "Function::"), ">"); }

std::string Expression::description() const { return functions.empty() ? "copy" : function_list(*this, ""); }

void Expression::record(jit::Problem& problem, std::string_view label) const {
  for (std::size_t i = 0; i < functions.size(); ++i)
    problem.values[cat(label, ' ', i)] = static_cast<int>(functions[i]);
}

Expression Expression::recorded(const jit::Problem& problem, std::string_view label) {
  Expression expression;
  for (int i = 0; i < MapKey::most_steps && problem.values.contains(cat(label, ' ', i)); ++i) {
    expression.functions.push_back(
        static_cast<Function>(recorded_value(problem, cat(label, ' ', i), 0, std::ssize(function_names) - 1)));
  }
  return expression;
}

std::vector<gpu::view::Numbers> numbers_of(std::span<const ChainStep> chain) {
  std::vector<gpu::view::Numbers> numbers;
  numbers.reserve(chain.size());
  for (const ChainStep& step : chain) numbers.push_back({step.a, step.b});
  return numbers;
}

int MapKey::box_bytes(const Profile& profile) {
  constexpr int blocks = 6, kept_by_driver = 1 << 10, least = 16 << 10;
  return std::max(profile.smpbo / blocks - kept_by_driver, least);
}

jit::Ladder MapKey::ladder(const Profile& profile) const {
  Candidate kernel = view_kernel({"map/generated.cuh"}, "map<Config>", config_of(*this));
  if (shape.box.run_rank > 0) {
    kernel.shared_bytes = box_bytes(profile);
    if (target::why_absent(Feature::cp_async, profile).empty()) kernel.needs = {Feature::cp_async};
  }
  return generated_ladder(cat("element-wise ", expression.description()), std::move(kernel), problem_of(*this));
}

MapKey MapKey::recorded(const jit::Problem& problem) {
  const auto value = [&](const std::string& name, int least, std::size_t most) {
    return static_cast<int>(recorded_value(problem, name, least, static_cast<std::int64_t>(most)));
  };
  MapKey key{Expression::recorded(problem, "step")};
  key.shape.rank = value("rank", 1, most_dimensions);
  key.shape.width = value("width", 1, 8);
  key.shape.repeats = value("repeats", 1, 16);
  if (const int run_rank = value("run rank", 0, key.shape.rank); run_rank > 0) {
    const std::size_t all = (1U << key.shape.rank) - 1;
    key.shape.box = {run_rank, value("segment end", 0, key.shape.rank - 1), value("runs", 0, all),
                     value("segments", 0, all), value("long rows", 0, 1)};
  }
  for (int i = 0; i < 2 + key.expression.operands(); ++i) {
    key.views.push_back({static_cast<Element>(value(cat("type ", i), 0, element_names.size() - 1)),
                         static_cast<Reach>(value(cat("reach ", i), 0, reach_names.size() - 1)),
                         static_cast<gpu::u8>(value(cat("dimensions ", i), 0, (1U << most_dimensions) - 1))});
  }
  return key;
}

bool MapKey::operator<(const MapKey& other) const {
  static_assert(std::has_unique_object_representations_v<gpu::view::MapShape> &&
                std::has_unique_object_representations_v<MapView>);
  if (const int order = std::memcmp(&shape, &other.shape, sizeof shape); order != 0) return order < 0;
  if (expression != other.expression) return expression < other.expression;
  return std::memcmp(views.data(), other.views.data(), views.size() * sizeof(MapView)) < 0;
}

jit::Ladder generated_ladder(const std::string& subject, Candidate kernel, jit::Problem problem) {
  kernel.name = subject;
  return {.subject = subject,
          .rungs = {{.name = "generated", .kernels = {std::move(kernel)}, .specialised = true}, {.name = "general"}},
          .problem = std::move(problem)};
}

}  // namespace kiln::ops
