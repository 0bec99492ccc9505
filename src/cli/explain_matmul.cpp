#include <memory>

#include "cli/experts.hpp"
#include "cli/explain.hpp"
#include "cli/values.hpp"
#include "ops/matmul/plan.hpp"

namespace kiln::cli {
namespace {

struct Arguments : TargetArguments {
  std::string type;
  std::string rows;
  std::string columns;
  std::optional<std::string> tokens;
  ExpertArguments experts;
  bool gated = false;
};

Outcome explain_matmul(const Arguments& arguments, const Console& console) {
  const MatmulProblem problem{.weights = {.format = parse_format(arguments.type),
                                          .rows = parse_count("--n", arguments.rows),
                                          .columns = parse_count("--k", arguments.columns),
                                          .matrices = arguments.experts.matrices()},
                              .tokens = parse_count("--m", arguments.tokens.value_or("1")),
                              .gated = arguments.gated,
                              .experts_used = arguments.experts.used()};
  return explain_plans(
      arguments, console, [&](const Device& device) { return explain(device, problem); },
      [&](const Profile& profile) {
        return ops::ladder_for(ops::bucket_of(problem, profile), profile, problem.weights);
      });
}

}  // namespace

Command explain_matmul_command() {
  const auto arguments = std::make_shared<Arguments>();
  Command command{.name = "matmul",
                  .help = "M tokens times N by K weights",
                  .options = {{"--type", "T", &arguments->type, "The weights' format, such as q4_k"},
                              {"--n", "N", &arguments->rows, "Rows of weights"},
                              {"--k", "K", &arguments->columns, "Weights in a row"},
                              {"--m", "M", &arguments->tokens, "Tokens; default: 1"},
                              {"--gated", "", &arguments->gated, "Fused with a gate projection"}},
                  .run = [arguments](const Console& console) { return explain_matmul(*arguments, console); }};
  arguments->experts.declare(command.options);
  arguments->declare(command.options);
  return command;
}

}  // namespace kiln::cli
