#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "cuda/handles.hpp"
#include "jit/builder.hpp"
#include "kiln/kernel.hpp"

namespace kiln::jit {

/// Compiled code on one device. It is loaded into each context in which it is used.
class Function {
 public:
  /// `gpu` is null for a profile. Otherwise the code is loaded now, and its shared memory checked against `smpbo`.
  Function(const Request& request, CodePtr code, cuda::GpuPtr gpu, int smpbo);
  ~Function();

  [[nodiscard]] const Code& code() const { return *code_; }
  [[nodiscard]] CUfunction handle() const;

  /// Once the code is loaded in the current context, this allocates nothing and, from CUDA 12 on, takes no lock.
  void launch(const Launch& config, std::span<const void* const> values, std::span<const std::size_t> sizes) const;

 private:
  struct Loaded;

  void require_launchable() const;
  [[noreturn]] void refuse(const Launch& config, std::span<const std::size_t> sizes) const;
  CUfunction handle_in(const cuda::ContextScope& scope) const;
  CUfunction load(const cuda::ContextScope& scope) const;
  void configure(CUfunction function) const;

  std::string name_;
  CodePtr code_;
  cuda::GpuPtr gpu_;
  int shared_bytes_;
  int smpbo_;
  bool has_clusters_;
  mutable std::mutex mutex_;
  mutable std::atomic<const Loaded*> newest_ = nullptr;
};

}  // namespace kiln::jit

struct kiln::Kernel::State {
  static const State& of(const Kernel& kernel) { return *kernel.state_; }
  static Kernel share(State state) { return Kernel(std::make_shared<State>(std::move(state))); }

  Plan plan;
  std::string key;
  std::string compiler;
  bool from_cache;
  std::shared_ptr<const jit::Function> function;
};
