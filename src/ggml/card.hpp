#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <set>

#include "ggml/switches.hpp"
#include "ggml/transfers.hpp"
#include "ggml/values.hpp"
#include "ggml/warmer.hpp"

namespace kiln::ggml {

/// One GPU, as all of ggml's buffers and backends on it share it.
class Card : public Residence {
 public:
  /// ggml hands back the address of the table.
  struct BufferType {
    abi::BufferType table;
    Card* card;
    static Card& card_of(const abi::BufferType* type) { return *reinterpret_cast<const BufferType*>(type)->card; }
  };

  /// The lock on the GPU's memory and on what is known of it, with the GPU's context current.
  class Access {
   public:
    explicit Access(Card& card) : card_(card), lock_(card.mutex_), scope_(card.engine->enter()) {}

    [[nodiscard]] RepackedTensors& repacked() const { return card_.repacked_; }
    [[nodiscard]] Transfers& transfers() const;
    [[nodiscard]] CUcontext context() const { return scope_.context(); }

   private:
    Card& card_;
    std::scoped_lock<std::mutex> lock_;
    cuda::ContextScope scope_;
  };

  Card(const Host& ggml, const Switches& debug, const Device& gpu, std::string called);

  [[nodiscard]] bool holds(const abi::Tensor& tensor) const;
  [[nodiscard]] bool is_lasting(const abi::Tensor& owner) const override;
  [[nodiscard]] bool may_repack(const abi::Tensor& owner) const override;  ///< needs an Access

  void log_once(abi::Level level, const std::string& text);

  /// Runs a call of ggml's that has no way to fail. After an error, which is logged, no graph is computed any more.
  template <class Action>
  bool must(const Action& action) noexcept {
    const bool done = attempt(action) == abi::Status::success;
    if (!done) broken = true;
    return done;
  }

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
  std::string bus_id;
  Warmer warmer;
  std::atomic<bool> broken = false;

  abi::Device table;
  BufferType buffer_type{};
  BufferType* host_buffer_type = nullptr;

 private:
  abi::Status report(const std::exception& error) noexcept;

  std::mutex mutex_;
  RepackedTensors repacked_;
  std::optional<Transfers> transfers_;
  std::mutex log_mutex_;
  std::set<std::string> logged_;
};

/// Of a tensor that could be repacked weights.
[[nodiscard]] std::optional<WeightsShape> weights_shape_of(const abi::Tensor& tensor);

}  // namespace kiln::ggml
