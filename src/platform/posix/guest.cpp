#include "platform/guest.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <cstring>
#include <future>
#include <mutex>
#include <span>

namespace kiln::platform {
namespace {

sighandler_t ignore_signal_call(int /*number*/, sighandler_t /*handler*/) { return SIG_DFL; }

/// A thread that has a locale of its own has no use for the process's.
char* set_locale_if_in_use(int category, const char* name) {
  return std::setlocale(category, uselocale(nullptr) == LC_GLOBAL_LOCALE ? name : nullptr);
}

int set_limit_but_cpu(int resource, const rlimit* limit) {
  return resource == RLIMIT_CPU ? 0 : ::setrlimit(static_cast<decltype(RLIMIT_CPU)>(resource), limit);
}

/// Whether the loader has made the page at `address` read-only after relocating it.
bool is_sealed(std::uintptr_t address, std::uintptr_t page) {
  struct Query {
    std::uintptr_t address, page;
  } query{address, page};
  const auto seals = [](dl_phdr_info* module, std::size_t /*size*/, void* data) {
    const Query& asked = *static_cast<const Query*>(data);
    for (const ElfW(Phdr) & segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
      const std::uintptr_t start = module->dlpi_addr + segment.p_vaddr, end = start + segment.p_memsz;
      if (segment.p_type == PT_GNU_RELRO && asked.address >= start && asked.address < end / asked.page * asked.page)
        return 1;
    }
    return 0;
  };
  return dl_iterate_phdr(seals, &query) != 0;
}

/// Points the slot through which `module` calls the function `name` at `replacement`. No other module is affected.
void replace_import(const link_map& module, const char* name, void* replacement) {
  const auto value = [&](ElfW(Sxword) tag) -> std::uintptr_t {
    for (const ElfW(Dyn)* entry = module.l_ld; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  };
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(value(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(value(DT_STRTAB));
  const std::span calls(reinterpret_cast<const ElfW(Rela)*>(value(DT_JMPREL)), value(DT_PLTRELSZ) / sizeof(ElfW(Rela)));
  const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  for (const ElfW(Rela) & call : calls) {
    if (std::strcmp(names + symbols[ELF64_R_SYM(call.r_info)].st_name, name) != 0) continue;
    const std::uintptr_t slot = module.l_addr + call.r_offset;
    void* const start = reinterpret_cast<void*>(slot / page * page);
    const bool sealed = is_sealed(slot, page);
    if (sealed && ::mprotect(start, page, PROT_READ | PROT_WRITE) != 0) return;
    *reinterpret_cast<void**>(slot) = replacement;
    if (sealed) ::mprotect(start, page, PROT_READ);
  }
}

}  // namespace

void run_apart(const std::function<void()>& work) {
  constexpr std::size_t deepest = 256 << 20, shallowest = 4 << 20;
  std::packaged_task<void()> task(work);
  const auto run = [](void* given) -> void* {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    uselocale(plain);
    (*static_cast<std::packaged_task<void()>*>(given))();
    uselocale(LC_GLOBAL_LOCALE);
    if (plain != nullptr) freelocale(plain);
    return nullptr;
  };

  // A new thread starts with its maker's mask.
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS, SIGTRAP}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  pthread_t thread{};
  bool started = false;
  for (std::size_t stack = deepest; !started && stack >= shallowest; stack /= 4) {  // address space may be limited
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    started = pthread_create(&thread, &attributes, run, &task) == 0;
    pthread_attr_destroy(&attributes);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);

  if (started) {
    pthread_join(thread, nullptr);
  } else {
    task();  // the system allows no more threads, and the caller's stack is usually deep enough
  }
  task.get_future().get();
}

void keep_from_process_state(const Library& library, const char* symbol) {
  static std::mutex mutex;
  Dl_info info{};
  void* module = nullptr;
  if (dladdr1(reinterpret_cast<void*>(library.function<void()>(symbol)), &info, &module, RTLD_DL_LINKMAP) == 0) return;
  const std::scoped_lock lock(mutex);
  replace_import(*static_cast<const link_map*>(module), "signal", reinterpret_cast<void*>(&ignore_signal_call));
  replace_import(*static_cast<const link_map*>(module), "setlocale", reinterpret_cast<void*>(&set_locale_if_in_use));
  replace_import(*static_cast<const link_map*>(module), "setrlimit", reinterpret_cast<void*>(&set_limit_but_cpu));
}

// On Linux each thread has a nice value of its own.
void lower_thread_priority() {
  constexpr int steps = 10;
  const int main_thread = ::getpriority(PRIO_PROCESS, static_cast<id_t>(::getpid()));
  ::setpriority(PRIO_PROCESS, static_cast<id_t>(::syscall(SYS_gettid)), main_thread + steps);
}

}  // namespace kiln::platform
