#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "cuda/handles.hpp"
#include "jit/builder.hpp"
#include "jit/function.hpp"

namespace kiln::jit {

/// Throws refused if the static shared memory of one of the code's kernels, with the request's dynamic, is over
/// `smpbo`. That needs no GPU, but PTX does not tell.
void require_shared_memory(const Request& request, const Code& code, int smpbo);

/// The code of one compile on one device. It is loaded into each context in which it is used.
class Module {
 public:
  /// `gpu` is null for a profile. Shared memory is checked against `smpbo`.
  Module(const Request& request, CodePtr code, cuda::GpuPtr gpu, int smpbo);
  ~Module();

  [[nodiscard]] const Code& code() const { return *code_; }

  /// The request's first entry, or else the only kernel. Otherwise null.
  [[nodiscard]] const Function* first(const Request& request) const;

  /// Both throw if there is no such name.
  [[nodiscard]] const Function& function(std::string_view name) const;
  [[nodiscard]] Global global(std::string_view name) const;

  /// For a use that needs one kernel, where there are several and none was named.
  [[noreturn]] void refuse_without_entry() const;

 private:
  friend class Function;

  /// Throws no_device for a profile.
  [[nodiscard]] const cuda::Gpu& gpu() const;
  CUmodule handle_in(const cuda::ContextScope& scope) const;

  struct Loaded {
    CUcontext context;
    cuda::ContextId identity;
    CUmodule module;
  };

  std::string name_;
  std::string entry_;
  CodePtr code_;
  cuda::GpuPtr gpu_;
  int shared_bytes_;
  int smpbo_;
  bool has_clusters_;
  std::deque<Function> functions_;  ///< as the code's kernels
  mutable std::mutex mutex_;
  mutable std::vector<Loaded> loaded_;
};

/// The refusal of a kernel with too much shared memory.
Error too_much_shared_memory(std::string_view name, int static_bytes, int dynamic_bytes, int smpbo);

}  // namespace kiln::jit

struct kiln::Kernel::State {
  static const State& of(const Kernel& kernel) { return *kernel.state_; }
  static Kernel share(State state) { return Kernel(std::make_shared<State>(std::move(state))); }

  [[nodiscard]] const jit::Function& named() const {
    if (function == nullptr) module->refuse_without_entry();
    return *function;
  }

  Plan plan;
  std::string key;
  std::string compiler;
  bool from_cache;
  std::shared_ptr<const jit::Module> module;
  const jit::Function* function;  ///< null if the source has several kernels, and none was named
};
