#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/kernel.hpp"

namespace kiln {

namespace jit {
class Engine;
class Shared;
}  // namespace jit

/// A GPU in this machine, or the profile of one, for which kernels are compiled but not launched.
class KILN_API Device {
 public:
  [[nodiscard]] const Profile& profile() const;

  /// The first candidate that this GPU can run, from the cache or compiled now.
  [[nodiscard]] Kernel kernel(const std::vector<Candidate>& candidates) const;
  [[nodiscard]] Kernel kernel(std::initializer_list<Candidate> candidates) const {
    return kernel(std::vector(candidates));
  }
  [[nodiscard]] Kernel kernel(const Candidate& candidate) const;

  /// As kernel(), but its code is PTX. Once that is cached, it serves later GPUs too where there is no compiler.
  [[nodiscard]] Kernel ptx(const Candidate& candidate) const;

  /// The candidate that runs fastest on this model of GPU. The first call times each by calling `launch` many times,
  /// which must launch on `stream`. The winner is remembered in the cache for these candidates and this `problem`,
  /// which is any text, such as the sizes.
  [[nodiscard]] Kernel fastest(const std::vector<Candidate>& candidates, std::string_view problem, Stream stream,
                               const std::function<void(const Kernel&)>& launch) const;

  /// Waits for the current context, and frees the scratch memory of products and attention. What a CUDA graph was
  /// captured with stays, unless `captured` names its stream: that stream's graphs must then not be launched again.
  void release_scratch(Stream captured = nullptr) const;

 private:
  friend class jit::Engine;
  explicit Device(std::shared_ptr<jit::Engine> engine) : engine_(std::move(engine)) {}
  std::shared_ptr<jit::Engine> engine_;
};

/// Owns the compilers, the cache and the devices. Safe across threads. Loads nothing until it is needed.
class KILN_API Runtime {
 public:
  explicit Runtime(const Options& options = {});

  [[nodiscard]] int device_count() const;  ///< 0 without a driver; device(0) then says why
  [[nodiscard]] Device device(int index) const;
  [[nodiscard]] Device target(std::string_view name) const;
  [[nodiscard]] Device target(const Profile& profile) const;

  /// Adds cache entries that the program holds in memory, as kiln_warm_kernels(EMBED) of CMake writes them.
  void add_cache(std::span<const std::byte> entries) const;

 private:
  friend class jit::Shared;
  Runtime(std::in_place_t /*unused*/, std::shared_ptr<jit::Shared> shared) : shared_(std::move(shared)) {}
  std::shared_ptr<jit::Shared> shared_;
};

}  // namespace kiln
