#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <string>

#include "cuda/handles.hpp"
#include "jit/code.hpp"
#include "kiln/kernel.hpp"

namespace kiln::jit {

class Module;

/// One kernel of a module, which owns it.
class Function {
 public:
  Function(const Module& module, const KernelInfo& info, std::string name)
      : module_(module), info_(info), name_(std::move(name)) {}
  ~Function();

  [[nodiscard]] const KernelInfo& info() const { return info_; }

  /// Loads it into the current context, if need be, and checks its shared memory.
  [[nodiscard]] CUfunction handle() const;
  [[nodiscard]] Resources resources() const;
  [[nodiscard]] int occupancy(int threads, int shared_bytes) const;

  /// Once the code is loaded in the current context, this allocates nothing and, from CUDA 12 on, takes no lock.
  void launch(const Launch& config, const Grouping& grouping, std::span<const void* const> values,
              std::span<const std::size_t> sizes) const;

 private:
  struct Loaded;

  [[noreturn]] void refuse(const Launch& config, bool is_clustered, std::span<const std::size_t> sizes) const;
  CUfunction handle_in(const cuda::ContextScope& scope) const;
  CUfunction load(const cuda::ContextScope& scope) const;
  void configure(CUfunction function) const;

  const Module& module_;
  const KernelInfo& info_;
  std::string name_;
  mutable std::mutex mutex_;
  mutable std::atomic<const Loaded*> newest_ = nullptr;
};

}  // namespace kiln::jit
