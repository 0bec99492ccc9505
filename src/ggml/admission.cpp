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
  explicit Expectation(const Card& card) : card_(card) {}
  [[nodiscard]] bool is_persistent(const abi::Tensor& owner) const override { return card_.is_persistent(owner); }
  [[nodiscard]] bool may_repack(const abi::Tensor& owner) const override {
    const auto shape = weights_shape_of(owner);
    return shape && RepackedTensors::fits(*shape);
  }

 private:
  const Card& card_;
};

/// Nothing if the GPU can compute the node. Its kernels are then on their way.
std::optional<Objection> objection_to(Card& card, const abi::Tensor& node) {
  const Verdict verdict = judge(card.host, Expectation(card), node);
  if (verdict.objection) return verdict.objection;
  const std::string_view operation = card.host.operation_of(node);
  if (!verdict.steps.empty() && card.switches.declines(operation))
    return Objection{std::string(operation), "KILN_GGML_DEBUG declines it"};
  for (const ops::Operation& step : verdict.steps) {
    for (const jit::Problem& problem : step.problems()) {
      if (std::string obstacle = card.warmer.request(problem); !obstacle.empty())
        return Objection{std::string(operation), std::move(obstacle)};
    }
  }
  return std::nullopt;
}

void announce(const Card& card, const Objection& objection, bool through_copies) {
  const std::string news = cat(objection.subject, " runs on the CPU", through_copies ? " through copies" : "");
  // A reason may give sizes, which change from call to call.
  card.engine->shared().log.once(LogLevel::warn, cat(news, ", since ", objection.reason), news);
}

bool lies_elsewhere(const Card& card, const abi::Tensor* tensor) {
  return tensor != nullptr && owner_of(*tensor).buffer != nullptr && !card.holds(*tensor);
}

/// Whether the scheduler will put a tensor that has no memory yet on the CPU, whatever follows.
bool goes_to_cpu(Card& card, const abi::Tensor& owner) {
  if (owner.buffer != nullptr) return false;
  return (owner.flags & abi::Tensor::input_flag) != 0 || objection_to(card, owner).has_value();
}

}  // namespace

bool accepts(Card& card, const abi::Tensor& node) {
  // The scheduler takes a view to be where its owner is, and copies it from there before a split begins. A change that
  // kiln made to the owner within the split would come too late.
  if (node.viewed != nullptr && !is_only_view(card.host, node) && goes_to_cpu(card, *node.viewed)) {
    announce(card, {std::string(card.host.operation_of(node)) + " in place", "it changes a result of the CPU's"},
             false);
    return false;
  }
  const std::optional<Objection> objection = objection_to(card, node);
  if (!objection) return true;
  // Until the owner of a view has memory, nobody knows whether that will be the GPU's.
  const bool is_bound = node.viewed != nullptr ? !lies_elsewhere(card, &node) : card.holds(node);
  abi::Device* cpu = is_bound && card.switches.use_cpu ? card.host.cpu() : nullptr;
  const bool taken = cpu != nullptr && card.host.ggml.backend_dev_supports_op(cpu, &node);
  announce(card, *objection, taken);
  return taken;
}

bool needs_cpu(Card& card, const abi::Tensor& node) {
  if (!computes_something(card.host, node)) return false;
  std::optional<Objection> objection = objection_to(card, node);
  // The scheduler copies a node's sources, but not a tensor that the node changes in place, nor the changed tensor.
  const auto is_foreign = [&](const abi::Tensor* tensor) { return lies_elsewhere(card, tensor); };
  if (!objection && (is_foreign(&node) || std::ranges::any_of(node.sources, is_foreign)))
    objection = {std::string(card.host.operation_of(node)), "one of its tensors is changed in place off the GPU"};
  if (objection) announce(card, *objection, true);
  return objection.has_value();
}

}  // namespace kiln::ggml
