// Which files a source reaches, however it names them, and that the cache follows each.
#include <random>
#include <regex>
#include <thread>

#include "jit/fixture.hpp"
#include "jit/selector.hpp"
#include "jit/source/macros.hpp"

namespace kiln::test {
namespace {

using ::testing::Contains;
using ::testing::IsSupersetOf;

const std::string kUsesValue = "\n__global__ void run(int* p) { *p = VALUE; }\n";

std::string bytes_of(const Kernel& kernel) {
  return {reinterpret_cast<const char*>(kernel.code().data()), kernel.code().size()};
}

class Includes : public FakeMachine {
 protected:
  Kernel build(const Candidate& candidate) { return start().target("sm_80").kernel(candidate); }

  /// The candidate must be cached, and must follow the VALUE that this file defines.
  void expect_to_follow(const Candidate& candidate, const Path& file) {
    for (int i = 0; i < 2; ++i) {
      write(file, cat("#define VALUE ", ++value_));
      const Candidate plain{.source = kUsesValue, .definitions = {{"VALUE", cat(value_)}}};
      EXPECT_TRUE(bytes_of(build(candidate)) == bytes_of(build(plain))) << candidate.source;
      EXPECT_TRUE(build(candidate).from_cache()) << candidate.source;
    }
  }

  void use_own_toolkit(const char* version = "13.0") {
    make_toolkit(scratch / "toolkit", version);
    folders = {libraries_of(scratch / "toolkit")};
  }

 private:
  int value_ = 0;
};

TEST_F(Includes, EverySpellingIsFollowed) {
  const Path header = scratch / "lib/value.h";
  for (const std::string& include : std::vector<std::string>{
           "\f#include <value.h>", "%:include <value.h>", "#inc\\\nlude <val\\\nue.h>",
           "/*\n# include order matters\n*/\n#include <value.h>", "#define NAME \"value.h\"\n#include NAME",
           "#define PICK(x) <x.h>\n#include PICK(value)",
           "#define TEXT(x) #x\n#define OF(a, b) TEXT(a##b.h)\n#include OF(val, ue)",
           "#include \"" + header.generic_string() + '"', "#define TEXT(x) #x\n#include TEXT(../lib/value.h)"}) {
    expect_to_follow({.source = include + kUsesValue, .include_dirs = {scratch / "lib"}}, header);
  }
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Includes, OptionsNameFoldersFilesAndMacros) {
  const Path header = scratch / "lib/value.h";
  const std::string folder = (scratch / "lib").string();
  expect_to_follow({.source = "#include <value.h>" + kUsesValue, .options = {" -I" + folder}}, header);
  expect_to_follow({.source = kUsesValue, .options = {"--pre-include=value.h", "--include-path", folder}}, header);
  expect_to_follow({.source = kUsesValue, .options = {"-include " + header.generic_string()}}, header);
  expect_to_follow({.source = "#include NAME" + kUsesValue, .options = {"-DNAME=\"" + header.generic_string() + '"'}},
                   header);
}

TEST_F(Includes, AProbeInAMacroSeesAFileAppear) {
  const Candidate candidate{
      .source =
          "#define HAS(x) __has_include(<lib/x.h>)\n#define READY HAS(new)\n#if READY\n#error appeared\n#endif\n" +
          kEmptyKernel,
      .include_dirs = {scratch.path()}};
  build(candidate);
  write(scratch / "lib/new.h", "");
  EXPECT_THAT(error_of(ErrorCode::compile_failed, [&] { build(candidate); }), HasSubstr("appeared"));
}

TEST_F(Includes, AProbeInADefinitionSeesAFileAppear) {
  const Candidate candidate{.source = "#if READY\n#error appeared\n#endif\n" + kEmptyKernel,
                            .include_dirs = {scratch.path()},
                            .definitions = {{"READY", "__has_include(\"new.h\")"}}};
  build(candidate);
  write(scratch / "new.h", "");
  EXPECT_THAT(error_of(ErrorCode::compile_failed, [&] { build(candidate); }), HasSubstr("appeared"));
}

TEST_F(Includes, AnOptionMayHideTheFileBesideTheSource) {
  write(scratch / "src/kernel.cu", "#include \"value.h\"" + kUsesValue);
  write(scratch / "src/value.h", "#define VALUE 0");
  expect_to_follow(
      {.file = scratch / "src/kernel.cu", .include_dirs = {scratch / "lib"}, .options = {"--no-source-include"}},
      scratch / "lib/value.h");
}

TEST_F(Includes, AFolderThatIsNotThereIsNamedWhenAFileIsMissing) {
  const Candidate candidate{.source = "#include <value.h>" + kUsesValue, .include_dirs = {scratch / "a,b"}};
  EXPECT_THAT(error_of(ErrorCode::compile_failed, [&] { build(candidate); }), HasSubstr("a,b/; name each"));
}

const std::string kByArchitecture =
    "#define TEXT(x) #x\n#define OF(x) TEXT(x.h)\n#include OF(__CUDA_ARCH__)" + kUsesValue;

TEST_F(Includes, ANameThatOnlyTheCompilerKnowsMakesTheKeyCoverWholeFolders) {
  use_own_toolkit();
  const Candidate candidate{.source = kByArchitecture, .include_dirs = {scratch / "lib"}};
  expect_to_follow(candidate, scratch / "toolkit/include/800.h");
  expect_to_follow(candidate, scratch / "lib/800.h");
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Includes, EveryMacroOfEachCompilerIsKnownToBeTheirs) {
  const std::regex definition(R"(# *define +(\w+)[^(\w])");
  for (const char* version : {"11.8", "12.8", "13.0", "13.4"}) {
    std::set<std::string> names{"__cplusplus", "_WIN32", "__linux__"};
    for (const Path& file : files_in(libraries_of(toolkit(version)))) {
      if (file.filename().string().find("builtins") == std::string::npos) continue;
      const std::string headers = read(file);
      for (auto at = headers.find('#'); at != std::string::npos; at = headers.find('#', at + 1)) {
        const std::string line = headers.substr(at, 100);
        if (std::smatch found; std::regex_search(line, found, definition, std::regex_constants::match_continuous))
          names.insert(found[1]);
      }
    }
    EXPECT_THAT(names, Contains("CUDART_VERSION")) << version;
    for (const std::string& name : names) EXPECT_EQ(jit::Macros().included_by({name}), std::nullopt) << name;
  }
}

TEST_F(Includes, TheMacrosOfCcclAndTheToolkitAreFollowedWithoutCoveringWholeFolders) {
  const Candidate candidate{.source = "#include <cub/cub.cuh>\n#include <thrust/complex.h>\n#include <cuda_runtime.h>",
                            .include_dirs = {toolkit("13.0") / "include/cccl"}};
  const jit::Sources sources(candidate, false);
  EXPECT_GT(sources.visits().size(), 100);
  EXPECT_FALSE(sources.has_whole_folders());
  EXPECT_FALSE(sources.with_toolkit({toolkit("13.0") / "include"}).has_whole_folders());
}

TEST_F(Includes, IfThoseAreTooLargeItIsCompiledEachTimeAndEveryMessageSaysWhy) {
  write(scratch / "lib/800.h", "#define VALUE 1");
  write(scratch / "lib/large.bin", "");
  fs::resize_file(scratch / "lib/large.bin", 65 << 20);
  const Candidate candidate{.source = kByArchitecture, .include_dirs = {scratch / "lib"}};
  const auto names_it = HasSubstr("OF(__CUDA_ARCH__)");
  options.record = scratch / "record";
  build(candidate);
  EXPECT_FALSE(build(candidate).from_cache());
  EXPECT_THAT(warnings, Contains(AllOf(HasSubstr("without the cache"), names_it)));

  options.compile = false;
  EXPECT_THAT(error_of(ErrorCode::refused, [&] { build(candidate); }), AllOf(names_it, Not(HasSubstr("KILN_RECORD"))));
  const WarmResult checked =
      Warmup({.devices = {start().target("sm_80")}, .records = {scratch / "record"}, .check = true}).wait();
  ASSERT_EQ(checked.skipped.size(), 1);
  EXPECT_THAT(checked.skipped[0].reason, names_it);
}

TEST_F(Includes, FilesInMemoryHitWhatTheirFolderHasWarmed) {
  using Files = std::map<std::string, std::string>;
  for (const Files& files :
       {Files{{"k.cu", "#include <stdint.h>" + kUsesValue}, {"stdint.h", "#include_next <stdint.h>\n#define VALUE 1"}},
        Files{
            {"k.cu", "#include \"sub/pick.h\""}, {"sub/pick.h", kByArchitecture}, {"sub/800.h", "#define VALUE 2"}}}) {
    const Path folder = scratch / cat(files.size());
    for (const auto& [name, text] : files) write(folder / name, text);
    build({.file = folder / "k.cu", .include_dirs = {folder}});
    EXPECT_TRUE(build({.file = "k.cu", .headers = files}).from_cache()) << files.at("k.cu");
  }
}

TEST_F(Includes, AChangedToolkitHeaderIsAMissOnlyWhereTheToolkitIs) {
  use_own_toolkit();
  const Candidate candidate{.source = "#include <outer.h>" + kUsesValue};
  write(scratch / "toolkit/include/outer.h", "#include \"inner/value.h\"");
  expect_to_follow(candidate, scratch / "toolkit/include/inner/value.h");

  const Device device = start().target("sm_80");
  const std::string before = bytes_of(device.kernel(candidate));
  write(scratch / "toolkit/include/inner/value.h", "#define VALUE 77");
  EXPECT_NE(bytes_of(device.kernel(candidate)), before);

  options.compile = false;
  write(scratch / "toolkit/include/inner/value.h", "#define VALUE 78");
  EXPECT_THAT(error_of(ErrorCode::not_cached, [&] { build(candidate); }), HasSubstr("the toolkit's inner/value.h"));
  fs::remove_all(scratch / "toolkit/include/inner");
  EXPECT_TRUE(build(candidate).from_cache());
  install({});
  EXPECT_TRUE(build(candidate).from_cache());
}

TEST_F(Includes, TheUsersHeaderReplacesOneThatTheToolkitIncludesEvenWithoutTheToolkit) {
  use_own_toolkit();
  write(scratch / "toolkit/include/outer.h", "#include <value.h>");
  const Candidate candidate{.source = "#include <outer.h>" + kUsesValue, .include_dirs = {scratch / "lib"}};
  expect_to_follow(candidate, scratch / "toolkit/include/value.h");
  expect_to_follow(candidate, scratch / "lib/value.h");

  install({});
  options.compile = false;
  EXPECT_TRUE(build(candidate).from_cache());
  write(scratch / "lib/value.h", "#define VALUE 77");
  error_of(ErrorCode::not_cached, [&] { build(candidate); });
}

TEST_F(Includes, ALargeLibraryIsNotReadAgainUntilOneOfItsFilesChanges) {
  use_own_toolkit();
  const auto library = [&](int number) { return scratch / cat("lib", number); };
  const auto candidate = [&](int number) {
    return Candidate{.source = cat("#include <large.h>\n#include <kit", number, ".h>", kUsesValue),
                     .include_dirs = {library(number) / "first", library(number)}};
  };
  const std::vector<Path> changed{library(0) / "value.h", library(1) / "first/value.h",
                                  scratch / "toolkit/include/kit2.h", library(3) / "inner.h"};
  write(scratch / "toolkit/include/inner.h", "");
  for (int number = 0; number < 4; ++number) {
    write(library(number) / "large.h", "#include <value.h>\n//" + std::string(2 << 20, 'x'));
    write(library(number) / "value.h", "#define VALUE 1");
    write(scratch / cat("toolkit/include/kit", number, ".h"), "#include <inner.h>");
  }
  const auto is_read = [&](int number) {
    const Runtime runtime = start();
    const auto engine = jit::Engine::of(runtime.target("sm_80"));
    return engine->selector().select(jit::ladder_of({candidate(number)})).steps.at(0).request.sources != nullptr;
  };
  std::this_thread::sleep_for(std::chrono::milliseconds(2100));  // files that were just written get no shortcut
  for (int number = 0; number < 4; ++number) {
    EXPECT_TRUE(is_read(number));
    build(candidate(number));
    EXPECT_FALSE(is_read(number));
    EXPECT_TRUE(build(candidate(number)).from_cache());

    const auto written = fs::last_write_time(library(number) / "value.h");
    write(changed[number], "#error changed ");  // as long as it was
    fs::last_write_time(changed[number], written);
    EXPECT_THAT(error_of(ErrorCode::compile_failed, [&] { build(candidate(number)); }), HasSubstr("changed"));
  }
}

/// Headers in four folders that include each other in every way. Each adds its number to a sum, so the code tells
/// which were read, and in what order.
class RandomTree {
 public:
  static constexpr std::array kFolders{"main", "first", "second", "toolkit/include"};

  explicit RandomTree(unsigned seed) : random_(seed) {
    for (const char* folder : kFolders) {
      for (const char* name : kNames) {
        if (folder == kFolders.back() || chance(2)) files[Path(folder) / name] = header(folder, name);
      }
    }
    files["main/kernel.cu"] = cat("#define PICK(name) <name>\n__global__ void run(unsigned* p) {\nunsigned sum = 0;\n",
                                  includes(""), includes(""), "*p = sum;\n}\n");
  }

  /// Rewrites, adds or removes one header. The toolkit keeps each of its own, so that every include finds a file.
  void change() {
    const char* folder = kFolders.at(random_() % kFolders.size());
    const char* name = kNames.at(random_() % kNames.size());
    if (folder != kFolders.back() && chance(4)) name = "optional.h";
    if (folder == kFolders.back() || chance(2) || files.erase(Path(folder) / name) == 0)
      files[Path(folder) / name] = header(folder, name);
  }

  bool chance(unsigned one_in) { return random_() % one_in == 0; }

  std::map<Path, std::string> files;

 private:
  static constexpr std::array kNames{"a.h", "b.h", "c.h", "sub/a.h", "sub/d.h"};

  std::string header(const char* folder, const std::string& name) {
    const bool has_next = folder != kFolders.back() && name != "optional.h";
    const int number = ++numbers_;
    return cat("#ifndef SEEN_", number, "\n#define SEEN_", number, "\nsum = sum * 31 + ", number, ";\n",
               includes(has_next ? name : ""), "#endif\n");
  }

  std::string includes(const std::string& own) {
    std::string text;
    for (int i = 0; i < 2; ++i) {
      const std::string name = kNames.at(random_() % kNames.size()), macro = cat("NAME_", ++numbers_);
      const std::array forms{cat("#include \"", name, "\"\n"),
                             cat("#include <", name, ">\n"),
                             cat("#include PICK(", name, ")\n"),
                             cat("#define ", macro, " \"", name, "\"\n#include ", macro, '\n'),
                             std::string("#if __has_include(<optional.h>)\nsum += 5;\n#endif\n"),
                             own.empty() ? "" : cat("#include_next <", own, ">\n")};
      text += forms.at(random_() % forms.size());
    }
    return text;
  }

  std::mt19937 random_;
  int numbers_ = 0;
};

class RandomIncludes : public Includes, public ::testing::WithParamInterface<const char*> {
 protected:
  void lay_out(const RandomTree& tree, const Path& root, bool as_windows_saves) {
    for (const char* folder : {"main", "first", "second"}) fs::remove_all(root / folder);
    for (auto [path, text] : tree.files) {
      const bool is_toolkits = path.generic_string().starts_with("toolkit");
      if (as_windows_saves && !is_toolkits) {
        for (auto at = text.find('\n'); at != std::string::npos; at = text.find('\n', at + 2)) text.insert(at, "\r");
        text.insert(0, "\xEF\xBB\xBF");
      }
      write((is_toolkits ? scratch.path() : root) / path, text);
    }
  }

  std::string bare_cubin(const RandomTree& tree, const cuda::Nvrtc& nvrtc) {
    const Path root = scratch / "bare";
    lay_out(tree, root, false);
    const cuda::Compilation output =
        nvrtc.compile({.name = (root / "main/kernel.cu").string(),
                       .source = tree.files.at("main/kernel.cu"),
                       .options = {"-arch=sm_80", "-std=c++17", cat("-I", root / "first"), cat("-I", root / "second"),
                                   cat("-I", scratch / "toolkit/include")}});
    EXPECT_TRUE(output.succeeded) << output.log;
    return output.cubin;
  }

  Candidate candidate_of(const RandomTree& tree, bool first_in_memory, bool as_windows_saves) {
    const Path root = scratch / "user";
    lay_out(tree, root, as_windows_saves);
    Candidate candidate{.file = root / "main/kernel.cu", .include_dirs = {root / "first", root / "second"}};
    if (!first_in_memory) return candidate;
    for (const Path& file : files_in(root / "first"))
      candidate.headers[file.lexically_relative(root / "first").generic_string()] = read(file);
    candidate.include_dirs.erase(candidate.include_dirs.begin());
    return candidate;
  }
};

TEST_P(RandomIncludes, GiveBareNvrtcsCubinBeforeAndAfterAnyChangeAndFromARecord) {
  use_own_toolkit(GetParam());
  const Runtime runtime = start();
  const cuda::Nvrtc& nvrtc = jit::Shared::of(runtime).compilers.all().at(0)->load();
  for (unsigned seed = 0; seed < 8; ++seed) {
    RandomTree tree(seed);
    const bool in_memory = seed % 2 == 1, as_windows_saves = seed % 4 == 2;
    for (int step = 0; step < 8; ++step, tree.change()) {
      const Candidate candidate = candidate_of(tree, in_memory, as_windows_saves);
      ASSERT_TRUE(bytes_of(build(candidate)) == bare_cubin(tree, nvrtc)) << "seed " << seed << ", step " << step;
      EXPECT_TRUE(build(candidate).from_cache());
    }

    const Path record = scratch / cat("record", seed);
    options.record = record;
    build(candidate_of(tree, in_memory, as_windows_saves));
    fs::remove_all(scratch / "user");
    options.record = "";
    options.cache_dir = scratch / cat("cache", seed);
    EXPECT_EQ(Warmup({.devices = {start().target("sm_80")}, .records = {record}}).wait().compiled, 1);
    const Kernel replayed = build(candidate_of(tree, in_memory, as_windows_saves));
    EXPECT_TRUE(replayed.from_cache()) << "seed " << seed;
    EXPECT_TRUE(bytes_of(replayed) == bare_cubin(tree, nvrtc)) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Nvrtc, RandomIncludes, ::testing::Values("11.8", "12.8", "13.0", "13.4"));

TEST(IncludeScan, FindsEverySpellingAndIgnoresLineComments) {
  const auto scan = jit::scan_includes(
      "#include<a>\n\t# /* c */ include \\\n \"b\"\n/* c */ #include <c> // #include X\n// #include Y\n"
      "#if defined(__has_include) && __has_include ( <d> )\nconst char* s = \"#include Z\";");
  std::vector<std::string_view> names;
  names.reserve(scan.includes.size());
  for (const jit::Include& include : scan.includes) names.push_back(include.name);
  EXPECT_THAT(names, ElementsAre("a", "b", "c", "d"));
  EXPECT_THAT(scan.computed, IsEmpty());
  EXPECT_FALSE(scan.hides_probes);
  EXPECT_TRUE(jit::scan_includes("#include_next <a>\n").computed.at(0).next);
}

std::optional<std::vector<std::string>> names_of(std::string_view operand,
                                                 const std::vector<std::string>& definitions) {
  jit::Macros macros;
  for (const std::string& definition : definitions) macros.define(definition);
  const auto wanted = macros.included_by({operand});
  if (!wanted) return std::nullopt;
  std::vector<std::string> names;
  for (const jit::Wanted& one : *wanted) names.push_back(one.name);
  return names;
}

TEST(Macros, GiveTheFileOfEachDefinitionAndOfNone) {
  EXPECT_THAT(names_of("H", {"H <ROOT/x.h>", "ROOT a", "ROOT b"}).value(),
              IsSupersetOf({"a/x.h", "b/x.h", "ROOT/x.h"}));
  EXPECT_THAT(names_of("LAST(1, 2)", {"LAST(...) SECOND(__VA_ARGS__)", "SECOND(a, b) <b.h>"}).value(), Contains("2.h"));
  EXPECT_THAT(names_of("J(, x)", {"J(a, b) <p a##b.h>"}).value(), Contains("px.h"));
  EXPECT_THAT(names_of("A", {"A B", "B A"}).value(), IsEmpty());
}

TEST(Macros, GiveUpOnTooManyPossibilities) {
  std::vector<std::string> definitions{"H <M40>"};
  for (int i = 1; i <= 40; ++i) definitions.push_back(cat('M', i, " M", i - 1, " M", i - 1));
  EXPECT_EQ(names_of("H", definitions), std::nullopt);
}

}  // namespace
}  // namespace kiln::test
