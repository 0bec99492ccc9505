#include <sys/stat.h>

#include "cache/servers.hpp"
#include "deployment/machine.hpp"

namespace kiln::deployment {
namespace {

using testing::HasSubstr;
using testing::Not;

Arguments with(Arguments arguments, const Arguments& more) {
  arguments.insert(arguments.end(), more.begin(), more.end());
  return arguments;
}

/// `ci` has a compiler, and `container` has none.
class Image : public WithNvrtc {
 protected:
  Image() {
    for (const Machine* machine : {&ci, &container}) {
      write(machine->disk / "own.cu", "__global__ void own(int* x) { *x = 7; }");
    }
    container.install();
    container.forbid_compiling();
  }

  /// Moves what `ci` has built to a folder of the container's, through a bundle.
  void ship_to(const Path& folder) {
    EXPECT_GT(ci.report({"cache", "export", "kernels.tar.zst"}).at("entries"), 0);
    Machine builder;
    builder.variables["KILN_CACHE_DIR"] = folder;
    builder.on_start = [] { ::umask(077); };
    EXPECT_GT(builder.report({"cache", "import", "--shared", ci.disk / "kernels.tar.zst"}).at("imported"), 0);
    make_read_only(folder);
  }

  const Arguments own{"compile", "own.cu", "--target", "sm_90"};
  Machine ci;
  Machine container;
};

TEST_F(Image, AnotherUserRunsItReadOnlyWithNoHomeAndNoCompiler) {
  const Arguments warm{"warm", "--target", "sm_90", "--type", "q8_0"};
  const int compiled = ci.report(warm).at("compiled");
  ASSERT_GT(compiled, 0);
  ship_to(container.disk / "kernels");

  for (const char* name : {"KILN_CACHE_DIR", "HOME", "XDG_CACHE_HOME"}) container.variables[name] = std::nullopt;
  container.variables["KILN_CACHE_READONLY"] = container.disk / "kernels";
  container.on_start = become_ordinary_user;
  EXPECT_EQ(container.report(with(warm, {"--check"})).at("cached"), compiled);
  EXPECT_EQ(container.report(warm).at("cached"), compiled);
  EXPECT_EQ(container.run({"warm", "--check", "--target", "sm_89", "--type", "q8_0"}).status, 1);
}

TEST_F(Image, CacheBesideTheProgramIsFoundWithNoSetting) {
  ci.report(with(own, {"-o", "own.cubin"}));
  ship_to(container.disk / "kiln-cache");
  EXPECT_EQ(container.report(with(own, {"-o", "own.cubin"})).at("kernels").at(0).at("origin"), "cache");
  EXPECT_TRUE(read(container.disk / "own.cubin") == read(ci.disk / "own.cubin"));
  EXPECT_FALSE(fs::exists(container.disk / "cache"));
}

TEST_F(Image, HitLoadsNoCompilerEvenWhereOneIsAllowed) {
  ci.variables.erase("KILN_NVRTC");
  ci.variables["LD_DEBUG"] = "files";
  const Finished cold = ci.run(own);
  if (cold.status == 3) GTEST_SKIP() << "needs an NVRTC that is found without being named";
  EXPECT_THAT(cold.err, HasSubstr("libnvrtc"));
  EXPECT_THAT(ci.run(own).err, Not(HasSubstr("libnvrtc")));
}

TEST_F(Image, MissNamesTheCommandThatCuresIt) {
  container.variables["KILN_RECORD"] = ci.disk / "kernels.jsonl";
  const Finished miss = container.run(own);
  EXPECT_EQ(miss.status, 1);
  const auto start = miss.err.find("`kiln warm");
  ASSERT_NE(start, std::string::npos) << miss.err;
  const std::string command = miss.err.substr(start + 1, miss.err.find('`', start + 1) - start - 1);
  const auto words = text::split(command, ' ');

  fs::remove(ci.disk / "own.cu");
  EXPECT_EQ(ci.report(Arguments(words.begin() + 1, words.end())).at("compiled"), 1);
  ship_to(container.disk / "kiln-cache");
  EXPECT_EQ(container.report(own).at("kernels").at(0).at("origin"), "cache");
}

TEST_F(Image, TwoBuildersMakeTheSameBundle) {
  Machine other;
  fs::copy_file(ci.disk / "own.cu", other.disk / "own.cu");
  for (const Machine* machine : {&ci, &other}) {
    machine->report(own);
    machine->report({"warm", "--target", "sm_86", "--type", "q8_0", "--jobs", machine == &ci ? "1" : "3"});
    machine->report({"cache", "export", "kernels.tar.zst"});
  }
  EXPECT_TRUE(read(ci.disk / "kernels.tar.zst") == read(other.disk / "kernels.tar.zst"));
}

class Example : public WithNvrtc {
 protected:
  Finished run(const Path& program) {
    host.program = program;
    host.variables["KILN"] = KILN_PROGRAM;
    Finished finished = host.run({});
    EXPECT_EQ(finished.status, 0);
    EXPECT_EQ(finished.err, "");
    return finished;
  }

  Machine host;
};

TEST_F(Example, FirstRunWarmsInTheBackgroundAndTheSecondCompilesNothing) {
  EXPECT_THAT(run(KILN_FIRST_RUN).out, testing::AllOf(HasSubstr("warmed 1 of"), HasSubstr(", 0 already cached")));
  EXPECT_THAT(run(KILN_FIRST_RUN).out, HasSubstr("\n0 compiled"));
}

TEST_F(Example, CacheBesideTheLibraryIsFoundWithNoSetting) {
  run(KILN_FIRST_RUN);
  const Path folder = host.disk / "lib";
  fs::create_directory(folder);
  fs::copy_file(KILN_LIBRARY, folder / Path(KILN_LIBRARY).filename());
  fs::rename(host.disk / "cache", folder / "kiln-cache");
  host.variables["LD_LIBRARY_PATH"] = text::cat(folder, ':', platform::environment("LD_LIBRARY_PATH").value_or(""));
  host.forbid_compiling();
  EXPECT_THAT(run(KILN_FIRST_RUN).out, HasSubstr("\n0 compiled"));
}

TEST_F(Example, ImagePassesItsOwnCheck) {
  EXPECT_THAT(run(KILN_EXAMPLES "/deployment/image.sh").out, HasSubstr(" 0 missing"));
}

TEST_F(Example, FleetServesWorkersThatCannotCompile) {
  if (cache::test::Redis::program().value_or("").filename() != "redis-server") GTEST_SKIP() << "needs redis-server";
  const cache::test::Port port;
  host.variables["PORT"] = text::cat(port.number());
  EXPECT_THAT(run(KILN_EXAMPLES "/deployment/fleet.sh").out, HasSubstr(" 0 missing"));
}

}  // namespace
}  // namespace kiln::deployment
