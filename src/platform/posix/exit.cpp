#include "platform/exit.hpp"

#include <cxxabi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <list>

extern "C" void* __dso_handle;

namespace kiln::platform {
namespace {

/// Runs the action when destroyed, but not in a forked child.
struct ExitHook {
  explicit ExitHook(std::weak_ptr<const ExitAction> to_run) : action(std::move(to_run)) {}
  ExitHook(const ExitHook&) = delete;
  ExitHook& operator=(const ExitHook&) = delete;
  ~ExitHook() {
    if (const auto alive = action.lock(); alive && process == ::getpid()) (*alive)();
  }

  std::weak_ptr<const ExitAction> action;
  pid_t process = ::getpid();
};

}  // namespace

void before_exit(const std::weak_ptr<const ExitAction>& action) {
  // exit() destroys its own thread's objects first, and then the static ones, newest first.
  if (::syscall(SYS_gettid) == ::getpid()) {
    thread_local std::list<ExitHook> hooks;
    hooks.remove_if([](const ExitHook& hook) { return hook.action.expired(); });
    hooks.emplace_back(action);
  }
  abi::__cxa_atexit([](void* hook) { delete static_cast<ExitHook*>(hook); }, new ExitHook(action), &__dso_handle);
}

}  // namespace kiln::platform
