// A compile leaves the host's process as it was. Each test has a process of its own, since NVRTC does most of its
// harm at its first use.
#include <langinfo.h>
#include <pthread.h>
#include <sys/resource.h>

#include <clocale>
#include <thread>

#include "jit/fixture.hpp"
#include "platform/child.hpp"

namespace kiln::test {
namespace {

class Guest : public FakeMachine, public ::testing::WithParamInterface<const char*> {
 protected:
  void compile(const std::string& source = "__global__ void run(double* p) { *p = sin(*p); }") {
    install({GetParam()});
    (void)start().target("sm_80").kernel({.source = source});
  }
};

std::atomic<int> handled;

TEST_P(Guest, EverySignalReachesTheHostsHandlerWhichKeepsItsFlags) {
  in_child([&] {
    struct sigaction own {
    }, seen{};
    own.sa_sigaction = [](int, siginfo_t*, void*) { ++handled; };
    own.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (const int number : {SIGINT, SIGTERM}) sigaction(number, &own, nullptr);
    int sent = 0;
    {
      const std::jthread user([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::microseconds(200)))
          raise(++sent % 2 == 0 ? SIGINT : SIGTERM);
      });
      compile();
    }
    EXPECT_EQ(handled, sent);
    for (const int number : {SIGINT, SIGTERM}) {
      sigaction(number, nullptr, &seen);
      EXPECT_EQ(seen.sa_sigaction, own.sa_sigaction);
      EXPECT_EQ(seen.sa_flags & own.sa_flags, own.sa_flags);
    }
  });
}

TEST_P(Guest, TheLocaleAndTheLimitsStay) {
  in_child([&] {
    if (std::setlocale(LC_ALL, "C.utf8") == nullptr) ::_exit(Child::skipped);
    rlimit time{};
    getrlimit(RLIMIT_CPU, &time);
    time.rlim_cur = std::min<rlim_t>(time.rlim_max, 1000);
    setrlimit(RLIMIT_CPU, &time);
    const auto state = [] {
      rlimit cpu{}, stack{};
      getrlimit(RLIMIT_CPU, &cpu);
      getrlimit(RLIMIT_STACK, &stack);
      return cat(std::setlocale(LC_ALL, nullptr), nl_langinfo(CODESET),
                 uselocale(nullptr) == LC_GLOBAL_LOCALE ? " global " : " own ", cpu.rlim_cur, ' ', stack.rlim_cur);
    };
    const std::string before = state();
    compile();
    EXPECT_EQ(state(), before);
  });
}

TEST_P(Guest, ASmallStackIsEnoughForDeepTemplates) {
  in_child([&] {
    std::function<void()> work = [&] {
      compile(
          cat("template <int N> struct Deep { static constexpr int value = Deep<N - 1>::value + 1; };\n"
              "template <> struct Deep<0> { static constexpr int value = 0; };\n"
              "__global__ void run(int* p) { *p = ",
              std::string(500, '('), "Deep<150>::value", std::string(500, ')'), "; }"));
    };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 << 10);
    pthread_t thread{};
    const auto run = [](void* given) -> void* {
      EXPECT_NO_THROW((*static_cast<std::function<void()>*>(given))());
      return nullptr;
    };
    ASSERT_EQ(pthread_create(&thread, &attributes, run, &work), 0);
    pthread_join(thread, nullptr);
  });
}

INSTANTIATE_TEST_SUITE_P(Nvrtc, Guest, ::testing::Values("11.8", "12.8", "13.0", "13.4"));

TEST_F(FakeMachine, AWarmUpYieldsToTheHostsThreads) {
  const auto niceness = [] { return getpriority(PRIO_PROCESS, static_cast<id_t>(gettid())); };
  const int own = niceness();
  if (own == 19) GTEST_SKIP() << "this process has the lowest priority already";
  std::vector<int> seen;
  Warmup({.devices = {start().target("sm_80")},
          .kernels = {{{.source = kEmptyKernel}}},
          .progress = [&](const WarmProgress&) { seen.push_back(niceness()); }})
      .wait();
  EXPECT_THAT(seen, AllOf(Not(IsEmpty()), ::testing::Each(::testing::Gt(own))));
  EXPECT_EQ(niceness(), own);
}

}  // namespace
}  // namespace kiln::test
