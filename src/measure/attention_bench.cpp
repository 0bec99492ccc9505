#include "measure/attention_bench.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "jit/engine.hpp"
#include "measure/timing.hpp"

namespace kiln::measure {
namespace {

constexpr std::size_t checked_rows = 256;

/// Prime to the number of heads, so that the checked rows take in all of them.
std::size_t checking_step(const AttentionCase& input) {
  std::size_t step = std::max<std::size_t>(input.rows() / checked_rows, 1);
  while (std::gcd(step, input.shape().heads) != 1) ++step;
  return step;
}

double operations_of(const AttentionShape& shape, Masking masking) {
  const auto keys = static_cast<double>(shape.keys);
  const auto queries = static_cast<double>(shape.queries);
  const double seeing = std::min(queries, keys);
  const double pairs = masking == Masking::none ? queries * keys : seeing * (keys - (seeing - 1) / 2);
  return 2 * pairs * (shape.head_size + shape.value_size) * shape.heads * shape.sequences;
}

/// Copies of a tensor on the device.
class Copies {
 public:
  Copies(const Gpu& gpu, const void* original, std::size_t bytes, int count)
      : pitch_((bytes + 255) / 256 * 256), memory_(gpu.allocate(pitch_ * count)) {
    const auto engine = jit::Engine::of(gpu.device());
    const auto scope = engine->enter();
    for (int i = 0; i < count; ++i) {
      engine->driver().copy_on_device_async(cuda::address(at(i)), cuda::address(original), bytes, gpu.stream());
    }
  }
  [[nodiscard]] const void* at(int index) const { return static_cast<std::byte*>(memory_.get()) + pitch_ * index; }

 private:
  std::size_t pitch_;
  std::shared_ptr<void> memory_;
};

}  // namespace

AttentionResult bench_attention(const Gpu& gpu, const AttentionShape& shape, Masking masking) {
  AttentionCase input(shape, 1);
  input.settings.causal = masking == Masking::causal;
  if (masking == Masking::tensor) input.set_causal_mask();
  const DeviceAttention device(gpu, input);

  const std::size_t kv_bytes = input.k.size() + input.v.size();
  const int copies = rotation_length(kv_bytes);
  const Copies keys(gpu, device.operation.k, input.k.size(), copies);
  const Copies values(gpu, device.operation.v, input.v.size(), copies);
  const double microseconds = time_chain(gpu, copies, [&](int link) {
    Attention operation = device.operation;
    operation.k = keys.at(link);
    operation.v = values.at(link);
    attention(gpu.device(), operation);
  });

  const std::vector<float> results = device.y.download();
  const Deviation deviation = input.deviation(results, checking_step(input));
  return {.plan = explain(gpu.device(), shape),
          .microseconds = microseconds,
          .kv_bytes = static_cast<double>(kv_bytes),
          .operations = operations_of(input.shape(), masking),
          .deviation = deviation,
          .correct = deviation.within(input.tolerance()) &&
                     std::ranges::all_of(results, [](float result) { return std::isfinite(result); })};
}

}  // namespace kiln::measure
