#include "graph/prepare.hpp"

#include "graph/fuse.hpp"
#include "graph/transfers.hpp"
#include "jit/shared.hpp"
#include "ops/matmul/product.hpp"
#include "platform/text.hpp"

namespace kiln::graph {
namespace {

using ops::Use;

void log_once(const Device& device, LogLevel level, const std::string& text) {
  jit::Engine::of(device)->shared().log.once(level, text);
}

/// Brings each persistent tensor into the form in which the program reads it.
class Binder {
 public:
  Binder(const Device& device, RepackedTensors& repacked, Program& program)
      : device_(device), repacked_(repacked), program_(program), weights_(program.values.size()) {
    for (const ops::Operation& step : program.steps) {
      for (const Use& use : step.uses()) {
        if (program.values[value_of(use)].kind == Value::Kind::persistent) uses_.push_back(use);
      }
    }
  }

  /// False if some weights have turned out to be needed as they are, and the graph must be translated again.
  bool bind(Stream stream) {
    keep_others_plain();
    if (!repack_weights(stream) || !find_tables()) return false;
    for (ops::Operation& step : program_.steps)
      step.set_repacked([&](const Tensor& tensor) { return weights_[value_of(tensor)]; });
    return true;
  }

 private:
  [[nodiscard]] Range range_of(const Use& use) const {
    const Value& value = program_.values[value_of(use)];
    return {value.home, value.bytes};
  }

  /// Rows can be taken from a whole tensor whether it is repacked or not.
  [[nodiscard]] bool is_whole_table(const Use& use) const {
    const Tensor& table = *use.tensor;
    return use.role == Use::Role::table && std::holds_alternative<Format>(table.type) && ops::is_dense(table) &&
           table.sizes[3] == 1 && quant::file_bytes(ops::weights_shape(table)) == range_of(use).size();
  }

  void keep_others_plain() {
    // Only behind an rpc-server can an input have been taken for weights.
    for (const Value& value : program_.values) {
      if (value.kind != Value::Kind::persistent && value.home != nullptr) repacked_.evict({value.home, value.bytes});
    }
    for (const Use& use : uses_) {
      if (use.role != Use::Role::weights && !is_whole_table(use)) repacked_.keep_plain(range_of(use));
    }
  }

  bool repack_weights(Stream stream) {
    std::optional<quant::Repacker> repacker;
    for (const Use& use : uses_) {
      if (use.role != Use::Role::weights) continue;
      const WeightsShape shape = ops::weights_shape(*use.tensor);
      std::byte* data = range_of(use).data();
      if (!repacked_.may_repack(data, shape)) return false;
      if (const Weights* known = repacked_.find(data, shape)) {
        weights_[value_of(use)] = std::make_shared<Weights>(*known);
        continue;
      }
      // For uploads, and for readers on other streams.
      if (!repacker) jit::Engine::of(device_)->driver().context_synchronize();
      weights_[value_of(use)] =
          std::make_shared<Weights>(repack(shape, data, repacker ? *repacker : repacker.emplace(device_, stream)));
    }
    return true;
  }

  Weights repack(const WeightsShape& shape, std::byte* data, quant::Repacker& repacker) {
    try {
      return repacked_.repack(data, shape, repacker, nullptr);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      log_once(device_, LogLevel::info, "the GPU is nearly full, so weights are repacked by way of the host");
      const PinnedMemory pinned(jit::Engine::of(device_)->gpu(), quant::file_bytes(shape));
      return repacked_.repack(data, shape, repacker, pinned.data());
    }
  }

  bool find_tables() {
    for (const Use& use : uses_) {
      if (!is_whole_table(use)) continue;
      if (const Weights* known = repacked_.find(range_of(use).data(), ops::weights_shape(*use.tensor))) {
        weights_[value_of(use)] = std::make_shared<Weights>(*known);
      } else if (repacked_.evict(range_of(use))) {  // it is seen in two shapes
        return false;
      }
    }
    return true;
  }

  const Device& device_;
  RepackedTensors& repacked_;
  Program& program_;
  std::vector<Use> uses_;                                ///< of persistent values
  std::vector<std::shared_ptr<const Weights>> weights_;  ///< by value
};

Segment arrange(const Device& device, Warmer& warmer, const std::function<Program()>& translate, bool fuses) {
  if (fuses) {
    Program fused = fuse(translate(), [&](const jit::Problem& problem) { return warmer.request(problem).empty(); });
    std::optional<Placement> placement = place(fused);
    if (!placement) {
      copy_results_home(fused);
      placement = place(fused);
    }
    if (placement) return {std::move(fused), std::move(*placement)};
    log_once(device, LogLevel::warn, "a graph runs unfused, which is slower, since two of its results share memory");
  }
  Program program = translate();
  Placement placement = place_unfused(program);
  return {std::move(program), std::move(placement)};
}

void announce_copied_weights(const Device& device, const Program& program) {
  for (const ops::Operation& step : program.steps) {
    const auto* product = step.as<ops::Product>();
    if (product == nullptr || product->persistent) continue;
    const Tensor& weights = product->parts.front().weights.tensor;
    if (program.values[value_of(weights)].kind != Value::Kind::persistent) continue;
    const WeightsShape shape = ops::weights_shape(weights);
    log_once(
        device, LogLevel::warn,
        text::cat(name(shape.format), " weights of ", shape.matrices, " x ", shape.rows, " x ", shape.columns,
                  " cannot be repacked where they lie, so each product repacks those that it uses, which is slower"));
  }
}

}  // namespace

Segment prepare(const Device& device, Warmer& warmer, RepackedTensors& repacked,
                const std::function<Program()>& translate, bool fuses, Stream stream) {
  while (true) {  // each turn leaves one more tensor plain
    Segment segment = arrange(device, warmer, translate, fuses);
    if (!Binder(device, repacked, segment.program).bind(stream)) continue;
    announce_copied_weights(device, segment.program);
    return segment;
  }
}

}  // namespace kiln::graph
