#pragma once

#include <mutex>
#include <optional>

#include "ggml/admitted.hpp"
#include "ggml/switches.hpp"
#include "ggml/values.hpp"
#include "ggml_abi/host.hpp"
#include "graph/transfers.hpp"
#include "graph/warmer.hpp"
#include "jit/shared.hpp"

namespace kiln::ggml {

using graph::Range;
using graph::RepackedTensors;
using graph::Transfers;

/// One GPU, as all of ggml's buffers and backends on it share it.
class Gpu : public Residence {
 public:
  /// The lock on the GPU's memory and on what is known of it, with the GPU's context current.
  class Access {
   public:
    explicit Access(Gpu& gpu) : gpu_(gpu), lock_(gpu.mutex_), scope_(gpu.engine->enter()) {}

    [[nodiscard]] RepackedTensors& repacked() const { return gpu_.repacked_; }
    [[nodiscard]] Transfers& transfers() const;
    [[nodiscard]] CUcontext context() const { return scope_.context(); }

   private:
    Gpu& gpu_;
    std::scoped_lock<std::mutex> lock_;
    cuda::ContextScope scope_;
  };

  Gpu(const Host& ggml, Switches settings, const Device& gpu, std::string called);

  [[nodiscard]] bool holds(const abi::Tensor& tensor) const;
  [[nodiscard]] bool is_persistent(const abi::Tensor& owner) const override;
  [[nodiscard]] bool may_repack(const abi::Tensor& owner) const override;  ///< needs an Access

  void log_once(LogLevel level, const std::string& text) const { engine->shared().log.once(level, text); }

  /// Runs a call of ggml's that has no way to fail. After an error the program would go on with wrong data, so it ends.
  template <class Action>
  void must(const Action& action) noexcept {
    try {
      action();
    } catch (const std::exception& error) {
      give_up(error);
    }
  }

  /// Runs a call whose failure ggml can hear of, or that harms no result.
  template <class Action>
  abi::Status attempt(const Action& action) noexcept {
    try {
      action();
      return abi::Status::success;
    } catch (const std::exception& error) {
      return report(error);
    }
  }

  const Host& host;
  const Switches switches;
  const Device device;
  const std::shared_ptr<jit::Engine> engine;
  const std::string name;
  std::string description = device.profile().name;
  std::string bus_id;
  graph::Warmer warmer;
  Admitted admitted;

  abi::Device table;
  abi::BufferType buffer_type;
  abi::BufferType* host_buffer_type = nullptr;

 private:
  abi::Status report(const std::exception& error) const noexcept;
  void give_up(const std::exception& error) const noexcept;

  std::mutex mutex_;
  RepackedTensors repacked_;
  std::optional<Transfers> transfers_;
};

/// Nothing unless the tensor could be repacked weights.
[[nodiscard]] std::optional<WeightsShape> weights_shape_of(const abi::Tensor& tensor);

}  // namespace kiln::ggml
