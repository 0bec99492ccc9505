#pragma once
#ifndef _WIN32  // which has no fork

#include <grp.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <functional>
#include <utility>

#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::platform::test {

/// A forked process. Its status is 1 if an expectation failed in it. It cannot outlive its test, nor hang it.
class Child {
 public:
  static constexpr int skipped = 77;

  explicit Child(const std::function<void()>& body) {
    std::fflush(nullptr);
    id_ = ::fork();
    if (id_ < 0) fail("fork", "a test");
    if (id_ > 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::alarm(seconds_to_live);
    EXPECT_NO_THROW(body());
    std::fflush(nullptr);
    ::_exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  Child(Child&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  Child& operator=(Child&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Child() {
    if (id_ > 0) kill();
  }

  void signal(int number) const { ::kill(id_, number); }

  /// The exit status, or minus the signal that ended it.
  int wait() {
    int status = 0;
    ::waitpid(std::exchange(id_, -1), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

  int kill() {
    signal(SIGKILL);
    return wait();
  }

 private:
  static constexpr unsigned seconds_to_live = 300;
  pid_t id_ = -1;
};

/// A semaphore between a test and its children.
class Signal {
 public:
  Signal() {
    std::array<int, 2> ends{};
    if (::pipe(ends.data()) != 0) fail("make", "a pipe");
    in_ = Descriptor(ends[0]);
    out_ = Descriptor(ends[1]);
  }

  void raise(int times = 1) const {
    for (int i = 0; i < times; ++i) ASSERT_EQ(::write(out_.get(), "!", 1), 1);
  }
  void await() const {
    pollfd watched{.fd = in_.get(), .events = POLLIN, .revents = 0};
    ASSERT_EQ(::poll(&watched, 1, 120'000), 1);
    char byte = 0;
    ASSERT_EQ(::read(in_.get(), &byte, 1), 1);
  }

 private:
  Descriptor in_;
  Descriptor out_;
};

inline bool is_root() { return ::geteuid() == 0; }

/// In a child: gives up root, whom no permission stops.
inline void become_ordinary_user() {
  constexpr uid_t nobody = 65534;
  if (!is_root()) return;
  if (::setgroups(0, nullptr) != 0 || ::setgid(nobody) != 0 || ::setuid(nobody) != 0) ::_exit(Child::skipped);
}

/// In a child: puts a tiny file system, which it alone sees, on `folder`. Ends the child where that is not allowed.
inline void mount_small_disk(const Path& folder, int kibibytes, int inodes = 10'000) {
  if (!is_root()) {
    const auto user = ::geteuid();
    const auto group = ::getegid();
    if (::unshare(CLONE_NEWUSER) != 0) ::_exit(Child::skipped);
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << text::cat("0 ", user, " 1");
    std::ofstream("/proc/self/gid_map") << text::cat("0 ", group, " 1");
  }
  if (::unshare(CLONE_NEWNS) != 0 || ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      ::mount("tmpfs", folder.c_str(), "tmpfs", 0, text::cat("size=", kibibytes, "k,nr_inodes=", inodes).c_str()) !=
          0) {
    ::_exit(Child::skipped);
  }
}

/// Runs `body` in a child, and fails or skips the test as the child does.
inline void in_child(const std::function<void()>& body) {
  const int status = Child(body).wait();
  if (status == Child::skipped) GTEST_SKIP() << "this system does not allow the test's set-up";
  EXPECT_EQ(status, 0);
}

}  // namespace kiln::platform::test
#endif
