// Times the choices that the matmul planner makes among, beside its own, which is marked with a star.
//
//   bench_tune_matmul stream|tiles|rungs FORMAT[,...] ROWSxCOLUMNS[,...] TOKENS[,...]
//
// stream: how the few-token kernel divides a product. tiles: wgmma's tiles and splits. rungs: every rung that fits.
#include <algorithm>
#include <cstdio>
#include <future>
#include <string>
#include <vector>

#include "jit/gate.hpp"
#include "measure/matmul_bench.hpp"
#include "measure/random.hpp"
#include "measure/timing.hpp"
#include "ops/matmul_launch.hpp"
#include "ops/matmul_plan.hpp"
#include "platform/text.hpp"

namespace {

using namespace kiln;
using namespace kiln::ops;
using text::cat;

class Sweep {
 public:
  Sweep(const measure::Gpu& gpu, const measure::MatmulBench& bench, const WeightsShape& shape, int tokens)
      : gpu_(gpu),
        bench_(bench),
        engine_(*jit::Engine::of(gpu.device())),
        profile_(engine_.profile()),
        format_(info_of(shape.format)),
        problem_{shape, tokens},
        extent_(extent_of(problem_, format_)),
        x_(gpu, measure::random_activations(tokens * shape.columns, 1)),
        y_(gpu, tokens * shape.rows),
        product_{.y = y_.data(), .x = x_.data(), .tokens = tokens, .stream = gpu.stream()},
        expected_(bench.reference().multiply(product_)) {}

  void stream() {
    const MatmulKernels kernels = std::move(load({runnable(bucket_of(problem_, profile_)).front()}).front());
    const Method& method = kernels.method();
    const auto time = [&](const StreamPlan& plan, const char* mark) {
      const auto& [splits, warps_n, warps_k] = plan.division;
      const auto& geometry = plan.geometry;
      return report(cat(mark, "splits ", splits, " warps ", warps_n, "x", warps_k, " blocks ", plan.groups * splits,
                        " staged ", geometry.staged_spans, "/", geometry.split_spans, " stages ", geometry.stages,
                        " l2 ", geometry.l2_steps, " trigger ", geometry.trigger_steps),
                    [&](const Weights& weights) { kernels.launch(describe(weights, product_), plan, gpu_.stream()); });
    };
    StreamPlan best = plan_stream(method, format_, extent_, profile_);
    double least = time(best, "* ");
    const auto attempt = [&](const StreamPlan& plan) {
      if (const double taken = time(plan, ""); taken < least) least = taken, best = plan;
    };
    for (const StreamPlan& plan : plausible_plans(method, best.microseconds)) attempt(plan);
    const StreamPlan base = best;
    for (int stages = std::max(base.geometry.stages - 1, 1); stages <= base.geometry.stages; ++stages) {
      for (const int l2_steps : {0, 1, 3}) {
        for (const int trigger_steps : {0, 1, 2, 3, 4, 1000}) {
          StreamPlan plan = base;
          plan.geometry.stages = stages;
          plan.geometry.l2_steps = l2_steps;
          plan.geometry.trigger_steps = trigger_steps;
          attempt(plan);
        }
      }
    }
  }

  void tiles() {
    const Bucket own = bucket_of(problem_, profile_);
    std::vector<Method> methods;
    for (const auto size : {Bucket::Size::tile16, Bucket::Size::tile32, Bucket::Size::tile64, Bucket::Size::tile128,
                            Bucket::Size::large}) {
      const Method base = runnable({own.format, size}).front();
      if (base.shape.tokens < std::min<std::int64_t>(problem_.tokens / 2, 128) ||
          base.shape.tokens > 2 * problem_.tokens)
        continue;
      methods.push_back(base);
      methods.emplace_back(base).early_trigger = !base.early_trigger;
      methods.emplace_back(base).group_steps = base.group_steps == 2 ? 1 : 2;
      methods.emplace_back(base).shape.w_stages = 2;
      methods.back().shape.x_stages = 3;
      if (base.shape.tokens <= 64) methods.emplace_back(methods.back()).shape.warps = 16;
    }
    std::erase_if(methods, [&](const Method& method) { return method.shared_bytes(format_) > profile_.smpbo; });
    for (const MatmulKernels& kernels : load(methods)) {
      const Method& method = kernels.method();
      const TilePlan chosen = plan_tiles(method, format_, extent_, profile_);
      int last_share = 0;
      for (const int parts : {1, 2, 4, 1000}) {
        const TilePlan plan = plan_tiles(method, format_, extent_, profile_, gpu::ceil_div(extent_.spans, parts));
        if (std::exchange(last_share, plan.share) == plan.share) continue;
        const bool planned = plan.share == chosen.share && method.name() == runnable(own).front().name();
        report(cat(planned ? "* " : "", method.name(), " warps ", method.shape.warps, " stages ", method.shape.x_stages,
                   "+", method.shape.w_stages, " group ", method.group_steps, " early ", int{method.early_trigger},
                   " share ", plan.share, " blocks ", plan.blocks, " estimate ", static_cast<int>(plan.microseconds)),
               [&](const Weights& weights) { kernels.launch(describe(weights, product_), plan, gpu_.stream()); });
      }
    }
  }

  void rungs() {
    for (const MatmulKernels& kernels : load(runnable(bucket_of(problem_, profile_)))) {
      if (kernels.method().math == Method::Math::f32 && problem_.tokens > 32) continue;  // long, and never in question
      report(kernels.method().name(), [&](const Weights& weights) { kernels.run(weights, product_); });
    }
  }

 private:
  [[nodiscard]] std::vector<Method> runnable(const Bucket& bucket) const {
    std::vector<Method> methods = methods_for(bucket, profile_);
    std::erase_if(methods, [&](const Method& method) {
      return jit::gate(rung_of(method, format_, false), profile_, Precision::int8).has_value();
    });
    return methods;
  }

  std::vector<MatmulKernels> load(const std::vector<Method>& methods) {
    std::vector<std::future<jit::Choice>> choices;
    choices.reserve(methods.size());
    for (const Method& method : methods) {
      choices.push_back(std::async(std::launch::async, [&] {
        return engine_.select({.subject = "tuning", .rungs = {rung_of(method, format_, false)}});
      }));
    }
    std::vector<MatmulKernels> loaded;
    loaded.reserve(methods.size());
    for (auto& choice : choices) loaded.emplace_back(engine_, methods[loaded.size()], format_, choice.get().kernels);
    return loaded;
  }

  [[nodiscard]] std::vector<StreamPlan> plausible_plans(const Method& method, double best_estimate) const {
    constexpr int most_warps = gpu::StreamGeometry::kMostWarps;
    std::vector<StreamPlan> plans;
    for (int splits = 1; splits <= gpu::StreamGeometry::kMostSplits; ++splits) {
      for (int warps_n = 1; warps_n <= most_warps; ++warps_n) {
        for (int warps_k = most_warps / warps_n, tried = 0; warps_k > 0 && tried < 2; warps_k /= 2, ++tried) {
          const StreamPlan plan = plan_stream(method, format_, extent_, profile_, {splits, warps_n, warps_k});
          if (plan.shared_bytes > 0 && plan.microseconds < 1.5 * best_estimate) plans.push_back(plan);
        }
      }
    }
    std::ranges::sort(plans, {}, &StreamPlan::microseconds);
    plans.resize(std::min<std::size_t>(plans.size(), 24));
    return plans;
  }

  template <class Launch>
  double report(const std::string& what, const Launch& launch) {
    const auto& copies = bench_.copies();
    const WeightsShape& shape = problem_.weights;
    y_.poison();
    const double microseconds =
        measure::time_chain(gpu_, static_cast<int>(copies.size()), [&](int link) { launch(copies[link]); });
    std::printf("%s %8.2f us  error %.0e  %s\n",
                cat(format_.name, " ", shape.rows, "x", shape.columns, " ", problem_.tokens).c_str(), microseconds,
                measure::compare(gpu_, y_.data(), expected_, shape.rows).squared, what.c_str());
    std::fflush(stdout);
    return microseconds;
  }

  const measure::Gpu& gpu_;
  const measure::MatmulBench& bench_;
  jit::Engine& engine_;
  const Profile& profile_;
  const FormatInfo& format_;
  MatmulProblem problem_;
  Extent extent_;
  measure::Array<float> x_, y_;
  Matmul product_;
  measure::Array<double> expected_;
};

int number(std::string_view text) {
  if (const auto value = text::parse_number<int>(text); value && *value > 0) return *value;
  throw Error(ErrorCode::invalid_argument, cat("'", text, "' is not a positive number"));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view mode = argc == 5 ? argv[1] : "";
  if (mode != "stream" && mode != "tiles" && mode != "rungs") {
    std::fputs("usage: bench_tune_matmul stream|tiles|rungs FORMAT[,...] ROWSxCOLUMNS[,...] TOKENS[,...]\n", stderr);
    return 2;
  }
  const Runtime runtime;
  const measure::Gpu gpu(runtime.device(0));
  const auto scope = jit::Engine::of(gpu.device())->enter();
  for (const std::string_view format : text::split(argv[2], ',')) {
    for (const std::string_view size : text::split(argv[3], ',')) {
      const std::size_t times = size.find('x');
      const WeightsShape shape{parse_format(format), number(size.substr(0, times)), number(size.substr(times + 1))};
      const measure::MatmulBench bench(gpu, shape, measure::random_weights(shape, 1));
      for (const std::string_view tokens : text::split(argv[4], ',')) {
        Sweep sweep(gpu, bench, shape, number(tokens));
        (sweep.*(mode == "stream" ? &Sweep::stream : (mode == "tiles" ? &Sweep::tiles : &Sweep::rungs)))();
      }
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
