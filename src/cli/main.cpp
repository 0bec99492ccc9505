#include <algorithm>
#include <cstdio>
#include <exception>
#include <string_view>

#include "cli/arguments.hpp"
#include "kiln/error.hpp"
#include "platform/process.hpp"

namespace kiln::cli {
namespace {

Command program() {
  return {.name = "kiln",
          .help = "Compiles CUDA kernels for the GPU at hand, caches them and measures them.",
          .subcommands = {doctor_command(), compile_command(), explain_command(), warm_command(), cache_command(),
                          bench_command(), tune_command(), check_command(), install_command()}};
}

Outcome failure(Status status, std::string_view message) {
  complain(message);
  return {Json::Object{{"error", message}}, status};
}

std::optional<Outcome> run(int argc, const char* const* argv, const Console& console) {
  try {
    const Command root = program();
    const Command* command = parse_arguments(root, argc, argv);
    if (command == nullptr) return std::nullopt;
    return command->run(console);
  } catch (const Error& error) {
    return failure(status_of(error.code()), error.what());
  } catch (const std::exception& error) {
    return failure(Status::failed, error.what());
  }
}

}  // namespace
}  // namespace kiln::cli

int main(int count, char** words) {
  using namespace kiln::cli;
  const std::vector<std::string> arguments = kiln::platform::start_program(count, words);
  std::vector<const char*> pointers(arguments.size());
  std::ranges::transform(arguments, pointers.begin(), [](const std::string& word) { return word.c_str(); });
  // Looked for here so that arguments which do not parse also get a document.
  const bool json = std::ranges::count(arguments, "--json") > 0;
  const auto outcome = run(static_cast<int>(pointers.size()), pointers.data(), Console(json));
  if (outcome && json) Console::write(stdout, outcome->json.dump() + '\n');
  if (std::ferror(stdout) != 0) {
    complain("cannot write to standard output");
    return static_cast<int>(Status::failed);
  }
  return static_cast<int>(outcome ? outcome->status : Status::done);
}
