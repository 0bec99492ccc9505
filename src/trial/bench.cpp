#include "trial/bench.hpp"

#include "jit/selector.hpp"
#include "measure/random.hpp"
#include "ops/scratch_pool.hpp"

namespace kiln::trial {
namespace {

struct Turns {
  explicit Turns(jit::Engine& /*engine*/) {}
  std::mutex mutex;
};

}  // namespace

std::optional<Loaded> load_rung(jit::Engine& engine, const jit::Ladder& ladder, std::size_t index) {
  const jit::Rung& rung = ladder.rungs[index];
  const jit::Ladder alone{.subject = ladder.subject, .rungs = {rung}, .problem = ladder.problem};
  const std::optional<jit::Selection> selection = engine.selector().find(alone);
  if (!selection) return std::nullopt;
  Loaded loaded{&rung, engine.select(alone), selection->compiler()};
  loaded.choice.plan.index = index;
  return loaded;
}

Bench::Bench(jit::Engine& engine)
    : engine_(engine),
      turn_(engine.extension<Turns>().mutex),
      scope_(*engine.gpu()),
      relaxed_(engine.driver()),
      gpu_(engine.device()) {
  engine.extension<ops::ScratchPool>().keep(gpu_.stream());
}

Bench::~Bench() {
  cuda::clean_up(*engine_.gpu(), [&](const cuda::Driver& driver) {
    driver.stream_synchronize(gpu_.stream());
    engine_.extension<ops::ScratchPool>().release(gpu_.stream());
  });
}

Tensor Bench::uploaded(Type type, const ops::Sizes& sizes, std::span<const std::byte> bytes) {
  const auto& array = arrays_.emplace_back(gpu_, bytes.size());
  array.upload(bytes);
  return ops::reshaped({array.data(), type}, sizes);
}

Tensor Bench::weights(Format format, const ops::Sizes& sizes) {
  return uploaded(format, sizes,
                  measure::random_weights({format, sizes[1] * sizes[2] * sizes[3], sizes[0]}, arrays_.size()));
}

Tensor Bench::activations(const ops::Sizes& sizes, float rms) {
  std::vector<float> values = measure::random_activations(ops::elements_of({.sizes = sizes}), arrays_.size());
  for (float& value : values) value *= rms;
  return uploaded(Format::f32, sizes, std::as_bytes(std::span(values)));
}

Tensor Bench::holding(std::span<const float> values) {
  return uploaded(Format::f32, {std::ssize(values), 1, 1, 1}, std::as_bytes(values));
}

Tensor Bench::routing(std::int64_t tokens, int used, std::int64_t experts) {
  const std::vector<std::int32_t> numbers = measure::random_routing(tokens, used, experts, arrays_.size());
  return uploaded(Integer::i32, {used, tokens, 1, 1}, std::as_bytes(std::span(numbers)));
}

Tensor Bench::result(const ops::Sizes& sizes) {
  const auto& array = arrays_.emplace_back(gpu_, ops::elements_of({.sizes = sizes}) * sizeof(float));
  return ops::reshaped({array.data(), Format::f32}, sizes);
}

}  // namespace kiln::trial
