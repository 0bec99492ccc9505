// What Windows does in its own way.
#include <gmock/gmock.h>

#include <thread>

#include "cache/eviction.hpp"
#include "cache/remote.hpp"
#include "cache/store.hpp"
#include "cuda/search.hpp"
#include "kiln/kiln.hpp"
#include "platform/scratch.hpp"
#include "platform/text.hpp"
#include "platform/windows/sockets.hpp"

namespace kiln::platform::test {
namespace {

using namespace std::chrono_literals;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::optional<std::int64_t> any(const cache::Attributes& /*attributes*/) { return 0; }

TEST(Windows, TheCacheLiesInLocalAppDataAndListsHaveSemicolons) {
  const Scratch scratch;
  for (const char* name : {"a b", "c"}) fs::create_directory(scratch / name);
  const Variable data("LOCALAPPDATA", scratch.path()), named("KILN_CACHE_DIR", std::nullopt);
  const Variable list("KILN_CACHE_READONLY", text::cat('"', scratch / "a b", ';', scratch / "c", '"'));
  const cache::Config config = cache::configure({}, {});
  EXPECT_EQ(config.folder, scratch / "kiln");
  EXPECT_THAT(config.readonly, ElementsAre(scratch / "a b", scratch / "c"));
}

TEST(Windows, CudaPathNamesAToolkitWithItsHeaders) {
  const Path toolkit = fs::absolute(Path(KILN_TOOLKITS_DIR) / "13.0");
  if (!exists(toolkit)) GTEST_SKIP() << "needs the NVRTC that scripts/windows.sh installs";
  const Scratch scratch;
  const Variable path("CUDA_PATH", toolkit);
  const Kernel kernel = Runtime({.cache_dir = scratch.path(), .nvrtc = ""})
                            .target("sm_89")
                            .kernel({.source = "#include <cuda_fp16.h>\n__global__ void run(__half) {}"});
  EXPECT_EQ(kernel.plan().target, "sm_89");
}

TEST(Windows, PathsMayBeLongAndOfAnyScript) {
  const Scratch scratch;
  const Path deep = scratch / L"größe 合計" / std::string(200, 'a') / std::string(200, 'b');
  const Variable named("KILN_CACHE_DIR", deep / "cache");
  make_folders(deep, Access::owner);
  publish_file(deep / "kernel.cu", "#include \"value.h\"\n__global__ void run(int* p) { *p = VALUE; }");
  publish_file(deep / "value.h", "#define VALUE 1");
  const auto build = [&] {
    return Runtime({.nvrtc = fs::absolute(Path(KILN_TOOLKITS_DIR) / "13.0")})
        .target("sm_89")
        .kernel({.file = deep / "kernel.cu"});
  };
  EXPECT_FALSE(build().from_cache());
  EXPECT_TRUE(build().from_cache());
  EXPECT_THAT(list_folder(scratch.path()), Contains("größe 合計"));
  EXPECT_EQ(cache::clear(cache::Folder(deep / "cache")).removed.entries, 1);
}

TEST(Windows, AnEntryThatIsOpenCanBeReplacedAndEvicted) {
  const Scratch scratch;
  const cache::Key key = cache::Key::of("a");
  std::vector<std::string> warnings;
  const cache::Config config{.folder = scratch.path(),
                             .warn = [&](std::string_view text) { warnings.emplace_back(text); }};
  const cache::Folder folder(scratch.path());
  cache::Store(config).put(key, {{}, "old"});
  const Path file = folder.path_of(folder.names(key).at(0));

  const Descriptor first = open_existing(file);
  cache::Store(config).put(key, {{}, "new"});
  EXPECT_EQ(cache::Store(config).find(key, any).value().entry.payload, "new");
  std::string bytes(1000, '\0');
  bytes.resize(read_some(first, file, bytes));
  EXPECT_EQ(cache::decode(key, bytes).value().payload, "old");

  const Descriptor second = open_existing(file);
  EXPECT_EQ(cache::clear(folder).removed.entries, 1);
  cache::Store(config).put(key, {{}, "newest"});
  EXPECT_EQ(cache::Store(config).find(key, any).value().entry.payload, "newest");
  EXPECT_THAT(warnings, ::testing::IsEmpty());
}

// The next test runs this one in a process of its own.
TEST(Windows, DISABLED_HoldsALock) {
  const Path folder = environment("LOCK_FOLDER").value();
  const auto lock = FileLock::acquire(folder / "lock", 0ms);
  ASSERT_TRUE(lock);
  publish_file(folder / "held", "");
  std::this_thread::sleep_for(120s);
}

TEST(Windows, ALockDiesWithItsProcess) {
  const Scratch scratch;
  const Variable folder("LOCK_FOLDER", scratch.path());
  std::wstring command = L"holder --gtest_also_run_disabled_tests --gtest_filter=*HoldsALock --gtest_brief=1";
  STARTUPINFOW start{};
  start.cb = sizeof start;
  PROCESS_INFORMATION holder{};
  ASSERT_NE(CreateProcessW(program_path().value().c_str(), command.data(), nullptr, nullptr, FALSE, 0, nullptr, nullptr,
                           &start, &holder),
            0);
  while (!status_of(scratch / "held") && WaitForSingleObject(holder.hProcess, 10) == WAIT_TIMEOUT) continue;
  EXPECT_FALSE(FileLock::acquire(scratch / "lock", 50ms));
  TerminateProcess(holder.hProcess, 1);
  EXPECT_TRUE(FileLock::acquire(scratch / "lock", 60s));
  for (const HANDLE handle : {holder.hProcess, holder.hThread}) CloseHandle(handle);
}

TEST(Windows, AServerIsAskedAndOneThatRefusesIsReported) {
  sockets::start();
  const SOCKET server = ::socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  int size = sizeof address;
  ASSERT_EQ(::bind(server, reinterpret_cast<sockaddr*>(&address), size), 0);
  ::getsockname(server, reinterpret_cast<sockaddr*>(&address), &size);
  const cache::Remote remote(cache::RemoteAddress::parse(text::cat("redis://127.0.0.1:", ntohs(address.sin_port))),
                             30s);
  EXPECT_THAT([&] { (void)remote.fetch({}); }, ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("refused")));

  ASSERT_EQ(::listen(server, 1), 0);
  const std::jthread answer([&] {
    const SOCKET client = ::accept(server, nullptr, nullptr);
    std::array<char, 1000> request{};
    ::recv(client, request.data(), request.size(), 0);
    constexpr std::string_view reply = "$4\r\njunk\r\n";
    ::send(client, reply.data(), reply.size(), 0);
    sockets::close(client);
  });
  EXPECT_TRUE(remote.fetch({}).damaged);
  sockets::close(server);
}

}  // namespace
}  // namespace kiln::platform::test
