#include <memory>

#include "cli/attention_arguments.hpp"
#include "cli/explain.hpp"
#include "cli/values.hpp"

namespace kiln::cli {
namespace {

struct Arguments : TargetArguments {
  std::optional<std::string> type;
  std::optional<std::string> queries;
  std::optional<std::string> keys;
  HeadArguments heads;
};

Outcome explain_attention(const Arguments& arguments, const Console& console) {
  const AttentionShape shape = arguments.heads.shape(parse_format(arguments.type.value_or("f16")),
                                                     parse_count("--queries", arguments.queries.value_or("1")),
                                                     parse_count("--keys", arguments.keys.value_or("4096")));
  return explain_plans(arguments, console, [&](const Device& device) { return explain(device, shape); });
}

}  // namespace

Command explain_attention_command() {
  const auto arguments = std::make_shared<Arguments>();
  Command command{
      .name = "attention",
      .help = "Queries against a KV cache",
      .options = {{"--type", "T", &arguments->type,
                   "The cache's format: f16 (default), f32, bf16, f8_e4m3, q8_0, q4_0, q4_1, q5_0, q5_1 or iq4_nl"},
                  {"--queries", "N", &arguments->queries, "Of each sequence; default: 1"},
                  {"--keys", "N", &arguments->keys, "Of each sequence; the choice does not depend on it"}},
      .run = [arguments](const Console& console) { return explain_attention(*arguments, console); }};
  arguments->heads.declare(command.options);
  arguments->declare(command.options);
  return command;
}

}  // namespace kiln::cli
