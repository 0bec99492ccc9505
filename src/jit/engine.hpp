#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>

#include "cuda/blas.hpp"
#include "cuda/handles.hpp"
#include "jit/ladder.hpp"
#include "kiln/runtime.hpp"

namespace kiln::jit {

class Selector;

/// All that kiln keeps for one Device. Safe across threads.
class Engine {
 public:
  /// `gpu` is null for a profile.
  Engine(Shared& shared, const Profile& profile, cuda::GpuPtr gpu);
  ~Engine();

  /// The pointer keeps the whole runtime alive, so an extension must not hold it. A Kernel does not point back here.
  static std::shared_ptr<Engine> of(const Device& device) { return device.engine_; }
  [[nodiscard]] Device device();

  [[nodiscard]] const Profile& profile() const { return profile_; }

  /// Compiles nothing. Throws if no rung is usable.
  [[nodiscard]] Plan explain(const Ladder& ladder);

  /// The first usable rung, compiled if need be, and loaded if this is a GPU. Keep the result: this hashes sources.
  [[nodiscard]] Choice select(const Ladder& ladder);

  void log(LogLevel level, std::string_view text) const;

  /// Whether this GPU has programmatic dependent launch and the options allow it.
  [[nodiscard]] bool pdl() const;

  [[nodiscard]] bool has_gpu() const { return gpu_ != nullptr; }

  /// These four throw no_device for a profile.
  [[nodiscard]] const cuda::GpuPtr& gpu() const;
  [[nodiscard]] const cuda::Driver& driver() const { return gpu()->driver(); }
  [[nodiscard]] cuda::ContextScope enter() const { return cuda::ContextScope(*gpu()); }
  [[nodiscard]] const cuda::Blas& blas();  ///< loaded at the first call; throws if none is usable

  /// This engine's one T, made from the engine at the first call and destroyed before the context. Later calls take
  /// no lock.
  template <class T>
  T& extension() {
    static char tag = 0;  // only its address matters
    void* found = find_extension(&tag);
    if (found == nullptr) {
      found = add_extension(&tag, [](Engine& engine) -> std::shared_ptr<void> { return std::make_shared<T>(engine); });
    }
    return *static_cast<T*>(found);
  }

  [[nodiscard]] Shared& shared() const { return shared_; }
  [[nodiscard]] const Selector& selector() const;

 private:
  struct Extension;
  struct State;

  void* find_extension(const void* tag) const;
  void* add_extension(const void* tag, std::shared_ptr<void> (*make)(Engine&));

  Shared& shared_;
  Profile profile_;
  cuda::GpuPtr gpu_;
  std::unique_ptr<State> state_;
  std::recursive_mutex extensions_mutex_;
  std::atomic<Extension*> newest_extension_ = nullptr;
};

}  // namespace kiln::jit
