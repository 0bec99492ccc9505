#include "measure/matmul_bench.hpp"

#include <algorithm>
#include <chrono>
#include <set>

#include "measure/random.hpp"
#include "measure/timing.hpp"

namespace kiln::measure {
namespace {

constexpr std::uint64_t seed = 1;

/// `routing` once for each round, its experts renamed so that a round reads those that the rounds before it did not.
std::vector<std::int32_t> rotate(const std::vector<std::int32_t>& routing, const std::set<std::int32_t>& active,
                                 std::int64_t experts, std::int64_t rounds) {
  std::vector<std::int32_t> order(active.begin(), active.end());
  for (std::int32_t expert = 0; expert < experts; ++expert) {
    if (!active.contains(expert)) order.push_back(expert);
  }
  std::vector<std::size_t> rank(experts);
  for (std::size_t i = 0; i < order.size(); ++i) rank[order[i]] = i;
  std::vector<std::int32_t> all;
  for (std::int64_t round = 0; round < rounds; ++round) {
    for (const auto expert : routing) all.push_back(order[(rank[expert] + round * active.size()) % order.size()]);
  }
  return all;
}

}  // namespace

MatmulBench::MatmulBench(const Gpu& gpu, const WeightsShape& shape, std::span<const std::byte> bytes)
    : gpu_(gpu), shape_(shape), reference_(gpu, shape, bytes) {
  // The first load may compile the repacking kernel, so there are two at least, and the lower median counts.
  std::vector<double> times;
  for (int i = std::max(rotation_length(bytes.size()), 2); i > 0; --i) {
    const auto start = std::chrono::steady_clock::now();
    copies_.emplace_back(gpu.device(), shape, bytes);
    times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  load_microseconds_ = times[(times.size() - 1) / 2];
}

MatmulResult MatmulBench::run(std::int64_t tokens, int experts_used) const {
  MatmulResult result;
  result.plan = explain(gpu_.device(), {.weights = shape_, .tokens = tokens, .experts_used = experts_used});

  const auto routing = random_routing(tokens, experts_used, shape_.matrices, seed);
  const std::set<std::int32_t> active(routing.begin(), routing.end());
  const std::int64_t matrices_read = experts_used > 0 ? std::ssize(active) : 1;
  const auto rounds = experts_used > 0 ? (shape_.matrices + matrices_read - 1) / matrices_read : 1;
  const Array<std::int32_t> experts(gpu_, rotate(routing, active, shape_.matrices, rounds));
  const Array<float> x(gpu_, random_activations(tokens * shape_.columns, seed));
  const Array<float> y(gpu_, tokens * std::max(experts_used, 1) * shape_.rows);
  const auto product = [&](std::size_t round) {
    return Matmul{.y = y.data(),
                  .x = x.data(),
                  .tokens = tokens,
                  .stream = gpu_.stream(),
                  .experts = experts_used > 0 ? experts.data() + round * routing.size() : nullptr,
                  .experts_used = experts_used};
  };

  matmul(copies_.front(), product(0));
  const auto expected = reference_.multiply(product(0));
  const Deviation alone = compare(gpu_, y.data(), expected, shape_.rows);

  y.poison();
  result.microseconds = time_chain(gpu_, static_cast<int>(std::ssize(copies_) * rounds), [&](int link) {
    matmul(copies_[link % copies_.size()], product(rounds - 1 - link / copies_.size()));
  });
  // The chain ends with round 0, so what was timed is checked too.
  const Deviation chained = compare(gpu_, y.data(), expected, shape_.rows);

  result.deviation = {std::max(alone.squared, chained.squared), std::max(alone.worst, chained.worst)};
  result.correct = result.deviation.within(tolerance(result.plan.precision, shape_.format));
  result.weight_bytes = static_cast<double>(row_bytes(shape_.format, shape_.columns) * shape_.rows * matrices_read);
  result.operations = 2 * static_cast<double>(y.size()) * static_cast<double>(shape_.columns);
  return result;
}

}  // namespace kiln::measure
