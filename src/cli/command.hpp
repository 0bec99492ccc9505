#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/console.hpp"
#include "cli/json.hpp"
#include "kiln/error.hpp"

namespace kiln::cli {

/// The program's exit status. A command may also throw kiln::Error, whose code decides it.
enum class Status { done = 0, failed = 1, usage = 2, refused = 3 };

inline Status status_of(ErrorCode code) {
  if (code == ErrorCode::invalid_argument) return Status::usage;
  return code == ErrorCode::refused || code == ErrorCode::no_compiler ? Status::refused : Status::failed;
}

struct Outcome {
  Json json;
  Status status = Status::done;
};

/// Values stay text until the command reads them (see values.hpp).
struct Option {
  std::string names;  ///< "--jobs" or "-o,--output"; with no dash, a positional argument
  std::string value;  ///< its name in the help, such as "N"; empty for a flag
  std::variant<bool*, std::optional<std::string>*, std::string*, std::vector<std::string>*> target;
  std::string help;
};

/// Every command also takes --json and --help. An option whose target is a plain string must be given.
struct Command {
  std::string name;
  std::string help;
  std::vector<Option> options{};
  std::function<Outcome(const Console&)> run{};  ///< owns the options' targets; if empty, a subcommand must be named
  std::vector<Command> subcommands{};
};

Command bench_command();
Command cache_command();
Command check_command();
Command compile_command();
Command doctor_command();
Command explain_command();
Command install_command();
Command tune_command();
Command warm_command();

}  // namespace kiln::cli
