// For a few tokens, all that lies between the products of a delta net's layer becomes one step.
#include <cmath>

#include "graph/fuse.hpp"
#include "ops/recurrent/delta_layer.hpp"
#include "ops/recurrent/recurrence.hpp"
#include "ops/reduce/norm.hpp"

namespace kiln::graph {
namespace {

using namespace ops;

/// Collects the steps around one recurrence. Each member finds some, and is false if they are not there.
class LayerMatch {
 public:
  LayerMatch(const Rewriter& rewriter, const Rewriter::Found<Recurrence>& net)
      : layer{.states = net->states, .scale = net->scale}, places{net.place}, rewriter_(rewriter), net_(*net) {}

  bool convolution() {
    const auto found = take(rewriter_.writer<ShortConvolution>(net_.v));
    if (!found || !is_dense(found->y)) return false;
    layer.convolution = *found;
    const auto [size, key_heads, tokens, sequences] = net_.k.sizes;
    const Tensor heads = reshaped(found->y, {size, found->y.sizes[0] / size, tokens, sequences});
    const auto of_q = length_norm(net_.q, sliced(heads, 1, 0, key_heads));
    const auto of_k = length_norm(net_.k, sliced(heads, 1, key_heads, key_heads));
    if (!of_q || !of_k || *of_q != *of_k) return false;
    layer.length_norm = {(*of_q)[0], (*of_q)[1], (*of_q)[2]};
    return heads.sizes[1] == 2 * key_heads + net_.v.sizes[1] &&
           alike(net_.v, sliced(heads, 1, 2 * key_heads, net_.v.sizes[1]));
  }

  bool gates() {
    const auto sigmoid = take(writer_of(rewriter_, net_.rate, Function::sigmoid));
    const auto times = take(writer_of(rewriter_, net_.gate, Function::multiply));
    if (!sigmoid || !times || sigmoid->x.sizes != net_.rate.sizes || net_.gate.sizes != net_.rate.sizes) return false;
    const auto softplus = take(writer_of(rewriter_, times->x, Function::softplus));
    if (!softplus || softplus->y.sizes != times->y.sizes) return false;
    const auto add = take(writer_of(rewriter_, softplus->x, Function::add));
    if (!add || add->y.sizes != times->y.sizes) return false;
    const auto& [data, type, sizes, strides] = sigmoid->x;
    layer.beta = {data, type, {sizes[1], sizes[2], sizes[3], 1}, {strides[1], strides[2], strides[3], 0}};
    layer.alpha = add->x;
    layer.alpha_bias = add->chain[0].operand;
    layer.decay = times->chain[0].operand;
    return true;
  }

  bool gated_norm() {
    const auto norm = take(reader<ops::Norm>(net_.y));
    if (!norm || !norm->is_weighted_rms()) return false;
    const auto times = take(reader<Map>(norm->y));
    if (!times || !is_only(times->chain, Function::multiply)) return false;
    const auto silu = take(writer_of(rewriter_, times->chain[0].operand, Function::silu));
    if (!silu || silu->y.sizes != times->chain[0].operand.sizes) return false;
    layer.y = times->y;
    layer.z = silu->x;
    layer.norm_weight = norm->weight;
    layer.epsilon = norm->epsilon;
    return true;
  }

  DeltaLayer layer;
  std::vector<int> places;

 private:
  template <class Kind>
  Rewriter::Found<Kind> take(Rewriter::Found<Kind> found) {
    if (found) places.push_back(found.place);
    return found;
  }

  /// The only step that reads the tensor, as its x.
  template <class Kind>
  [[nodiscard]] Rewriter::Found<Kind> reader(const Tensor& tensor) const {
    const std::vector<int>& readers = rewriter_.readers(tensor);
    const auto found = rewriter_.at<Kind>(readers.size() == 1 ? readers[0] : -1);
    return found && alike(found->x, tensor) ? found : Rewriter::Found<Kind>{};
  }

  /// The numbers of a LengthNorm that makes y of x. llama.cpp 1.0 writes it as an RMS norm and a scale.
  std::optional<std::array<float, 3>> length_norm(const Tensor& y, const Tensor& x) {
    const auto scale = take(writer_of(rewriter_, y, Function::scale));
    const Tensor& normed = scale ? scale->x : y;
    const auto norm = take(rewriter_.writer<ops::Norm>(normed));
    if (!norm || !alike(norm->y, normed) || !alike(norm->x, x) || given(norm->weight) || given(norm->bias))
      return std::nullopt;
    const auto length = static_cast<float>(x.sizes[0]);
    if (!scale && norm->statistic == Statistic::length) return std::array{1.0F, 0.0F, 1 / norm->epsilon};
    if (!scale || scale->chain[0].b != 0 || norm->statistic != Statistic::rms) return std::nullopt;
    return std::array{scale->chain[0].a * std::sqrt(length), norm->epsilon * length, INFINITY};
  }

  const Rewriter& rewriter_;
  const Recurrence& net_;
};

}  // namespace

void fuse_delta_layers(Rewriter& rewriter) {
  rewriter.for_each<Recurrence>([&](const auto& net) {
    if (net->update != Update::delta || net->keys_outermost || value_of(net->y) == value_of(net->states.last)) return;
    LayerMatch match(rewriter, net);
    if (match.convolution() && match.gates() && match.gated_norm()) rewriter.merge(match.places, match.layer);
  });
}

}  // namespace kiln::graph
