#include "cli/model.hpp"
#include "cli/program.hpp"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::HasSubstr;

class Ollama : public ProgramTest {
 protected:
  void SetUp() override {
    if (!use_nvrtc("11.8")) GTEST_SKIP() << "needs NVRTC 11.8, which ./test installs";
    for (const char* file :
         {"usr/bin/ollama", "usr/lib/ollama/llama-server", "usr/lib/ollama/cuda_v13/libggml-cuda.so"})
      write(file, "Ollama's");
    variables_["PATH"] = folder_ / "usr/bin";
  }

  const std::string own_ = "usr/lib/ollama/kiln_cuda/";
};

TEST_F(Ollama, InstallingCanBeRepeatedAndUndone) {
  const auto before = platform::test::files_in(folder_ / "usr");
  EXPECT_THAT(report({"install", "ollama"}).at("files"),
              testing::ElementsAre("libnvrtc.so.11.2", "libnvrtc-builtins.so.11.8", "libggml-cuda-kiln.so"));
  EXPECT_EQ(fs::status(folder_ / own_ / "libggml-cuda-kiln.so").permissions(), fs::perms{0644});

  ASSERT_TRUE(use_nvrtc("12.8"));
  EXPECT_THAT(report({"install", "ollama", "--prefix", "usr"}).at("files"), Contains("libnvrtc.so.12"));
  EXPECT_FALSE(exists(folder_ / own_ / "libnvrtc.so.11.2"));

  EXPECT_EQ(report({"install", "ollama", "--undo"}).at("removed").size(), 3);
  EXPECT_EQ(platform::test::files_in(folder_ / "usr"), before);
  EXPECT_FALSE(exists(folder_ / own_));
  EXPECT_EQ(report({"install", "ollama", "--undo"}).at("removed").size(), 0);
}

TEST_F(Ollama, AFileThatIsNotKilnsIsNeitherOverwrittenNorRemoved) {
  write(own_ + "libggml-cuda-kiln.so", "another's");
  expect_failure({"install", "ollama"}, 1, "not put there by kiln");
  EXPECT_EQ(platform::test::files_in(folder_ / own_).size(), 1);

  fs::remove(folder_ / own_ / "libggml-cuda-kiln.so");
  (void)report({"install", "ollama"});
  write(own_ + "libggml-cuda-kiln.so", "changed");
  expect_failure({"install", "ollama"}, 1, "has changed");
  EXPECT_THAT(kiln({"install", "ollama", "--undo"}).err, HasSubstr("not kiln's"));
  EXPECT_EQ(read(own_ + "libggml-cuda-kiln.so"), "changed");
}

TEST_F(Ollama, OneThatIsMissingOrTooOldIsNamed) {
  expect_failure({"install", "ollama", "--prefix", "elsewhere"}, 1, "no lib/ollama in");
  fs::remove(folder_ / "usr/lib/ollama/llama-server");
  expect_failure({"install", "ollama"}, 3, "older than 0.30");
  fs::remove(folder_ / "usr/bin/ollama");
  expect_failure({"install", "ollama"}, 1, "--prefix");
}

TEST_F(Ollama, NothingIsInstalledIfNoCompilerServesTheGpu) {
  variables_["LD_LIBRARY_PATH"] = fs::path(KILN_FAKES_DIR) / "driver470";
  ASSERT_TRUE(use_nvrtc("13.0"));
  expect_failure({"install", "ollama"}, 3, "update the driver");
  EXPECT_FALSE(exists(folder_ / own_));
  ASSERT_TRUE(use_nvrtc("11.8"));
  EXPECT_EQ(report({"install", "ollama"}).at("files").size(), 3);
}

TEST_F(Ollama, AModelMayBeNamedAsInItsStore) {
  variables_["OLLAMA_MODELS"] = folder_ / "models";
  write("models/blobs/sha256-abc", small_model().bytes());
  const auto manifest = [](const std::string& kind, const std::string& digest) {
    return R"({"layers": [{"mediaType": "application/vnd.ollama.image.)" + kind + R"(", "digest": ")" + digest +
           R"("}]})";
  };
  write("models/manifests/any.ollama.ai/library/tiny/latest", manifest("model", "sha256:abc"));
  write("models/manifests/example.org/Some/Tiny-GGUF/Q4_K_M", manifest("model", "sha256:abc"));
  write("models/manifests/any.ollama.ai/library/tiny/cloud", manifest("params", "sha256:abc"));
  write("models/manifests/any.ollama.ai/library/tiny/bad", manifest("model", "sha256:../x"));
  write("models/manifests/any.ollama.ai/library/tiny.gguf/latest", manifest("model", "sha256:abc"));
  write("tiny/README", "a folder of the same name");
  const auto check = [](const char* name) { return Arguments{"warm", "--check", "--target", "86", "--model", name}; };

  const Finished by_file = kiln(check("models/blobs/sha256-abc"));
  ASSERT_THAT(by_file.out, HasSubstr("matmul"));
  for (const char* name : {"tiny", "Tiny:LATEST", "library/tiny", "example.org/some/tiny-gguf:q4_k_m",
                           "https://example.org/some/tiny-gguf:q4_k_m", "tiny.gguf:latest"})
    EXPECT_EQ(kiln(check(name)).out, by_file.out) << name;
  expect_failure(check("tiny:8b"), 1, "ollama list");
  expect_failure(check("tiny:cloud"), 1, "no GGUF file");
  expect_failure(check("tiny:bad"), 1, "pull the model again");
}

}  // namespace
}  // namespace kiln::test
