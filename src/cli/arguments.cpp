#include "cli/arguments.hpp"
#include "kiln/kiln.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "kiln/error.hpp"

namespace kiln::cli {
namespace {

bool is_positional(const Option& option) { return !option.names.starts_with('-'); }

struct Declare {
  CLI::App& app;
  const Option& option;
  bool greedy;  ///< a list may go on over several arguments

  CLI::Option* operator()(bool* flag) const { return app.add_flag(option.names, *flag, option.help); }
  CLI::Option* operator()(std::string* value) const {
    return app.add_option(option.names, *value, option.help)->required();
  }
  CLI::Option* operator()(std::optional<std::string>* value) const {
    const auto store = [value](const std::string& text) { *value = text; };
    return app.add_option_function<std::string>(option.names, store, option.help);
  }
  CLI::Option* operator()(std::vector<std::string>* values) const {
    return app.add_option(option.names, *values, option.help)->allow_extra_args(greedy || is_positional(option));
  }
};

void declare(CLI::App& app, const Command& command) {
  const bool greedy = std::none_of(command.options.begin(), command.options.end(), is_positional);
  for (const Option& option : command.options) {
    std::visit(Declare{app, option, greedy}, option.target)->type_name(option.value);
  }
  app.add_flag("--json")->description("Print one JSON document on standard output");
  app.require_subcommand(0, 1);
  for (const Command& subcommand : command.subcommands) {
    declare(*app.add_subcommand(subcommand.name, subcommand.help), subcommand);
  }
}

/// The innermost command that was named, and how to spell it.
std::pair<const Command*, std::string> find_named(const CLI::App& app, const Command& command) {
  for (const Command& subcommand : command.subcommands) {
    if (!app.got_subcommand(subcommand.name)) continue;
    const auto [inner, spelling] = find_named(*app.get_subcommand(subcommand.name), subcommand);
    return {inner, text::cat(command.name, ' ', spelling)};
  }
  return {&command, command.name};
}

}  // namespace

const Command* parse_arguments(const Command& program, int argc, const char* const* argv) {
  CLI::App app(program.help, program.name);
  app.set_version_flag("--version", text::cat(program.name, ' ', kiln_version()));
  declare(app, program);

  std::string problem;
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    problem = error.what();
  }

  const auto [command, spelling] = find_named(app, program);
  if (!command->run) {
    std::vector<std::string> names;
    names.reserve(command->subcommands.size());
    for (const Command& subcommand : command->subcommands) names.push_back(subcommand.name);
    problem += text::cat(problem.empty() ? "" : "; ", "name one of the commands ", text::join(names, ", "));
  }
  if (!problem.empty()) throw Error(ErrorCode::invalid_argument, text::cat(problem, "; see `", spelling, " --help`"));
  return command;
}

}  // namespace kiln::cli
