#include "platform/guest.hpp"

#include <process.h>

#include <future>

#include "platform/windows/win32.hpp"

namespace kiln::platform {

void run_apart(const std::function<void()>& work) {
  constexpr unsigned stack_bytes = 256 << 20;
  std::packaged_task<void()> task(work);
  const auto run = [](void* given) -> unsigned {
    (*static_cast<std::packaged_task<void()>*>(given))();
    return 0;
  };
  const std::uintptr_t started =
      _beginthreadex(nullptr, stack_bytes, run, &task, STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (started != 0) {
    const Descriptor thread(static_cast<Descriptor::Number>(started));
    SetThreadPriority(handle_of(thread), GetThreadPriority(GetCurrentThread()));
    WaitForSingleObject(handle_of(thread), INFINITE);
  } else {
    task();  // the system allows no more threads, and the caller's stack is usually deep enough
  }
  task.get_future().get();
}

// NVRTC has a C runtime of its own here, whose locale is not the host's.
void keep_from_process_state(const Library& /*library*/, const char* /*symbol*/) {}

void lower_thread_priority() { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_BELOW_NORMAL); }

}  // namespace kiln::platform
