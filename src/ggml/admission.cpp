#include "ggml/admission.hpp"

#include <algorithm>

#include "ggml/translate.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

using text::cat;

/// A tensor has no address yet when ggml asks about it, so this goes by its shape, and needs no lock.
class Expectation : public Residence {
 public:
  explicit Expectation(const Gpu& gpu) : gpu_(gpu) {}
  [[nodiscard]] bool is_persistent(const abi::Tensor& owner) const override { return gpu_.is_persistent(owner); }
  [[nodiscard]] bool may_repack(const abi::Tensor& owner) const override {
    const auto shape = weights_shape_of(owner);
    return shape && RepackedTensors::fits(*shape);
  }

 private:
  const Gpu& gpu_;
};

/// Nothing if the GPU can compute the node. Its kernels are then on their way.
std::optional<Objection> objection_to(Gpu& gpu, const abi::Tensor& node) {
  if (is_only_view(gpu.host, node)) return std::nullopt;
  std::string kind = Admitted::kind_of(gpu, node);
  if (gpu.admitted.contains(kind)) return std::nullopt;
  const Verdict verdict = judge(gpu.host, Expectation(gpu), node);
  if (verdict.objection) return verdict.objection;
  const std::string_view operation = gpu.host.operation_of(node);
  if (!verdict.steps.empty() && gpu.switches.declines(operation))
    return Objection{std::string(operation), "KILN_GGML_DEBUG declines it"};
  for (const ops::Operation& step : verdict.steps) {
    for (const jit::Problem& problem : step.problems()) {
      if (std::string obstacle = gpu.warmer.request(problem); !obstacle.empty())
        return Objection{std::string(operation), std::move(obstacle)};
    }
  }
  gpu.admitted.add(std::move(kind));
  return std::nullopt;
}

void announce(const Gpu& gpu, const Objection& objection, bool through_copies) {
  const std::string news = cat(objection.subject, " runs on the CPU", through_copies ? " through copies" : "");
  // A reason may give sizes, which change from call to call.
  gpu.engine->shared().log.once(LogLevel::warn, cat(news, ", since ", objection.reason), news);
}

bool lies_elsewhere(const Gpu& gpu, const abi::Tensor* tensor) {
  return tensor != nullptr && owner_of(*tensor).buffer != nullptr && !gpu.holds(*tensor);
}

/// Whether the scheduler will put a tensor that has no memory yet on the CPU, whatever follows.
bool goes_to_cpu(Gpu& gpu, const abi::Tensor& owner) {
  if (owner.buffer != nullptr) return false;
  return (owner.flags & abi::Tensor::input_flag) != 0 || objection_to(gpu, owner).has_value();
}

}  // namespace

bool accepts(Gpu& gpu, const abi::Tensor& node) {
  // The scheduler takes a view to be where its owner is, and copies it from there before a split begins. A change that
  // kiln made to the owner within the split would come too late.
  if (node.viewed != nullptr && !is_only_view(gpu.host, node) && goes_to_cpu(gpu, *node.viewed)) {
    announce(gpu, {std::string(gpu.host.operation_of(node)) + " in place", "it changes a result of the CPU's"}, false);
    return false;
  }
  const std::optional<Objection> objection = objection_to(gpu, node);
  if (!objection) return true;
  // Until the owner of a view has memory, nobody knows whether that will be the GPU's.
  const bool is_bound = node.viewed != nullptr ? !lies_elsewhere(gpu, &node) : gpu.holds(node);
  abi::Device* cpu = is_bound && gpu.switches.use_cpu ? gpu.host.cpu() : nullptr;
  const bool taken = cpu != nullptr && gpu.host.ggml.backend_dev_supports_op(cpu, &node);
  announce(gpu, *objection, taken);
  return taken;
}

bool needs_cpu(Gpu& gpu, const abi::Tensor& node) {
  if (!computes_something(gpu.host, node)) return false;
  std::optional<Objection> objection = objection_to(gpu, node);
  // The scheduler copies a node's sources, but not a tensor that the node changes in place, nor the changed tensor.
  const auto is_foreign = [&](const abi::Tensor* tensor) { return lies_elsewhere(gpu, tensor); };
  if (!objection && (is_foreign(&node) || std::ranges::any_of(node.sources, is_foreign)))
    objection = {std::string(gpu.host.operation_of(node)), "one of its tensors is changed in place off the GPU"};
  if (objection) announce(gpu, *objection, true);
  return objection.has_value();
}

}  // namespace kiln::ggml
