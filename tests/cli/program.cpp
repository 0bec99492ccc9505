#include "cli/program.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/text.hpp"

namespace kiln::test {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (auto& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> all;
  all.reserve(variables.size());
  for (const auto& [name, value] : variables) all.push_back(text::cat(name, '=', value));
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string entry = *inherited;
    if (!entry.starts_with("KILN_") && !variables.contains(entry.substr(0, entry.find('=')))) all.push_back(entry);
  }
  return all;
}

}  // namespace

nlohmann::json Finished::json() const { return nlohmann::json::parse(out); }

Finished ProgramTest::kiln(const Arguments& arguments, const std::string& err_path) const {
  Arguments line{KILN_PROGRAM};
  line.insert(line.end(), arguments.begin(), arguments.end());
  auto environment = environment_with(variables_);

  constexpr int replace = O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder_.path().c_str());
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "stdout", replace, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err_path.empty() ? "stderr" : err_path.c_str(), replace,
                                   0600);
  pid_t id = 0;
  errno = posix_spawn(&id, KILN_PROGRAM, &actions, nullptr, pointers_to(line).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (errno != 0) platform::fail("start", KILN_PROGRAM);

  int status = 0;
  waitpid(id, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), read("stdout"),
          err_path.empty() ? read("stderr") : ""};
}

nlohmann::json ProgramTest::report(Arguments arguments) const {
  arguments.emplace_back("--json");
  const Finished finished = kiln(arguments);
  EXPECT_EQ(finished.status, 0) << text::join(arguments, " ") << '\n' << finished.err;
  return finished.json();
}

void ProgramTest::expect_failure(const Arguments& arguments, int status, const std::string& words) const {
  SCOPED_TRACE(text::join(arguments, " "));
  const Finished finished = kiln(arguments);
  EXPECT_EQ(finished.status, status);
  EXPECT_THAT(finished.err, testing::HasSubstr(words));
}

bool ProgramTest::use_nvrtc(const std::string& version) {
  return std::filesystem::exists(variables_["KILN_NVRTC"] = KILN_TOOLKITS_DIR "/" + version);
}

std::vector<std::string> column(const nlohmann::json& items, const std::string& key) {
  std::vector<std::string> values;
  for (const auto& item : items) values.push_back(item.at(key));
  return values;
}

}  // namespace kiln::test
