// Times the choices that the matmul planner makes among, beside its own, which is marked with a star.
//
//   bench_tune_matmul vector|stream|tiles|rungs|shapes|cublas FORMAT[,...] ROWSxCOLUMNS[,...] TOKENS[,...]
//
// vector and stream: how the kernels for one token and for a few divide a product. tiles: the many-token kernel's tiles
// and splits. rungs: every rung that fits. shapes: the best rung with N and K as arguments, and compiled in. cublas:
// that rung beside its two unavoidable parts.
#include <algorithm>
#include <cstdio>
#include <future>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "jit/gate.hpp"
#include "measure/cublas_bench.hpp"
#include "measure/matmul_bench.hpp"
#include "measure/random.hpp"
#include "measure/timing.hpp"
#include "ops/matmul/group.hpp"
#include "ops/matmul/launch.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/matmul/tuning.hpp"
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
        format_(quant::info_of(shape.format)),
        problem_{shape, tokens},
        extent_(extent_of(problem_, format_)),
        x_(gpu, measure::random_activations(tokens * shape.columns, 1)),
        y_(gpu, tokens * shape.rows),
        product_{.y = y_.data(), .x = x_.data(), .tokens = tokens, .stream = gpu.stream()},
        expected_(bench.reference().multiply(product_)) {}

  void vector() {
    const MatmulKernels kernels = load_best(Method::Family::vector);
    const auto time = [&](const VectorPlan& plan, const char* mark = "") {
      const auto& geometry = plan.geometry;
      return report(
          cat(mark, "blocks ", plan.grid.x, " warps ", plan.block.y, "x", plan.block.z, " tiles ", geometry.most_tiles,
              " stages ", geometry.shares[0].stages, " trigger ", geometry.trigger_steps),
          kernels, plan);
    };
    const std::array part{GroupShape{kernels.method, &format_, extent_}};
    const VectorPlan chosen = plan_vector(part, Sharing::blocks, profile_);
    time(chosen, "* ");
    const int tiles = chosen.geometry.most_tiles;
    for (const VectorDivision division :
         {VectorDivision{tiles, 16, 1}, {tiles, 8, 2}, {tiles, 8, 1}, {tiles + 1, 16, 1}, {(tiles + 1) / 2, 16, 1}}) {
      const VectorPlan plan = plan_vector(part, Sharing::blocks, division);
      if (plan.shared_bytes > 0) time(plan);
    }
    for (const int trigger_steps : {0, 1, 2, 4, 1000}) {
      VectorPlan plan = chosen;
      plan.geometry.trigger_steps = trigger_steps;
      time(plan);
    }
  }

  void stream() {
    const MatmulKernels kernels = load_best(Method::Family::ring_stream);
    const auto time = [&](const StreamPlan& plan, const char* mark = "") {
      const auto& geometry = plan.geometry;
      return report(
          cat(mark, "blocks ", plan.grid.x, "x", plan.grid.y, " warps ", plan.block.y, "x", geometry.tiles, " staged ",
              geometry.staged_k_tiles, "/", geometry.split_k_tiles, " stages ", geometry.shares[0].stages, " trigger ",
              geometry.trigger_steps, " estimate ", static_cast<int>(plan.microseconds * 1000), " ns"),
          kernels, plan);
    };
    const StreamPlan chosen = plan_stream(std::array{GroupShape{kernels.method, &format_, extent_}}, profile_);
    time(chosen, "* ");
    for (const StreamPlan& plan : plausible_plans(kernels.method)) time(plan);
    for (const int trigger_steps : {0, 1, 2, 3, 6, 1000}) {
      StreamPlan plan = chosen;
      plan.geometry.trigger_steps = trigger_steps;
      time(plan);
    }
  }

  void tiles() {
    const Bucket own = bucket_of(problem_, profile_);
    std::vector<Method> methods;
    for (const auto size : {Bucket::Size::tile16, Bucket::Size::tile32, Bucket::Size::tile64, Bucket::Size::tile128,
                            Bucket::Size::large}) {
      const Method method = runnable({own.format, size}).front();
      const int tokens = method.shape.tokens;
      if (tokens >= std::min<std::int64_t>(problem_.tokens / 2, 128) && tokens < 2 * problem_.tokens)
        methods.push_back(method);
    }
    const std::size_t sizes = methods.size();
    for (const Method& method : ring_variants(runnable(own).front())) methods.push_back(method);
    std::size_t index = 0;
    for (const MatmulKernels& kernels : load(methods)) {
      const Method& method = kernels.method;
      const TilePlan chosen = plan_tiles(method, format_, extent_, profile_);
      const bool planned = method.name() == runnable(own).front().name() && index < sizes;
      const auto time = [&](const TilePlan& plan, const char* mark = "") {
        const gpu::TileShape& shape = method.shape;
        report(cat(mark, method.name(), " warps ", shape.warps, " stages ", shape.x_stages, "x", shape.x_chunks, "+",
                   shape.w_stages, " group ", method.group_steps, " each ", method.blocks_per_sm, " share ", plan.share,
                   " blocks ", plan.blocks, " pack ", plan.segment_k_tiles, "/", plan.pack_threads, " estimate ",
                   static_cast<int>(plan.microseconds * 1000), " ns"),
               kernels, plan);
      };
      time(chosen, planned ? "* " : "");
      if (index++ >= sizes) continue;
      std::set<int> shares{chosen.share};
      for (const int parts : {1, 2, 4, 8, 1000}) {
        const TilePlan plan = plan_tiles(method, format_, extent_, profile_, gpu::ceil_div(extent_.k_tiles, parts));
        if (shares.insert(plan.share).second) time(plan);
      }
      if (!planned) continue;
      TilePlan plan = chosen;

      plan.pack_threads = gpu::round_up(plan.pack_threads / 2, 32);
      time(plan);
    }
  }

  void rungs() {
    for (const MatmulKernels& kernels : load(runnable(bucket_of(problem_, profile_)))) {
      if (kernels.method.math == Method::Math::f32 && problem_.tokens > 32) continue;  // long, and never in question
      report(kernels.method.name(), [&](const Weights& weights) { run(kernels, weights); });
    }
  }

  void shapes() {
    const Method method = runnable(bucket_of(problem_, profile_)).front();
    jit::Rung rung = rung_of(method, format_, false);
    const MatmulKernels general{method, format_, engine_.select({.subject = "tuning", .rungs = {rung}})};
    for (Candidate& kernel : rung.kernels)
      kernel.source.insert(0, with_constants(describe(bench_.copies().front(), product_)));
    const MatmulKernels constant{method, format_, engine_.select({.subject = "tuning", .rungs = {rung}})};
    for (int round = 0; round < 2; ++round) {
      report(method.name(), [&](const Weights& weights) { run(general, weights); });
      report(method.name() + ", compiled in", [&](const Weights& weights) { run(constant, weights); });
    }
  }

  void cublas() {
    const MatmulKernels kernels = load_best(Method::Family::library);
    const double rung = report(kernels.method.name(), [&](const Weights& weights) { run(kernels, weights); });

    const WeightsShape& shape = problem_.weights;
    const auto& copies = bench_.copies();
    const measure::Array<std::byte> decoded(gpu_, shape.rows * extent_.k_tiles * kernels.method.token_bytes(format_));
    gpu::Slice all{};
    all.weights = decoded.data();
    all.rows = static_cast<int>(shape.rows);
    const double decode = measure::time_chain(gpu_, static_cast<int>(copies.size()), [&](int link) {
      Planner planner(engine_, gpu_.stream());
      launch_decoding(planner, kernels, describe(copies[link], product_), all, 0);
    });
    const double bare = measure::time_cublas(gpu_, shape.rows, shape.columns, problem_.tokens).value();
    std::printf("  %.2f times the sum of decoding, %.2f us, and cuBLAS with f16 in and out, %.2f us\n",
                rung / (decode + bare), decode, bare);
  }

 private:
  /// Source text after which the kernels see constants in place of every argument that follows from N and K.
  static std::string with_constants(const gpu::Product& p) {
    return cat("#define Product GeneralProduct\n#define Products GeneralProducts\n#include \"matmul/arguments.cuh\"\n",
               "#undef Product\n#undef Products\nnamespace kiln::gpu {\nstruct Product : GeneralProduct {\n",
               "  static constexpr int rows = ", p.rows, ", columns = ", p.columns, ", tiles = ", p.tiles,
               ", k_tiles = ", p.k_tiles, ", whole_k_tiles = ", p.whole_k_tiles, ", short_k_tile = ", p.short_k_tile,
               ", short_quarters = ", p.short_quarters, ", x_stride = ", p.x_stride, ", y_stride = ", p.y_stride,
               ";\n};\n", "struct Products { static constexpr int kMost = 3; Product parts[kMost]; };\n}\n");
  }

  void run(const MatmulKernels& kernels, const Weights& weights) const {
    Planner planner(engine_, gpu_.stream());
    plan_matmul(planner, kernels, weights, product_);
  }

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
    for (auto& choice : choices) loaded.push_back({methods[loaded.size()], format_, choice.get()});
    return loaded;
  }

  MatmulKernels load_best(Method::Family family) {
    const std::vector<Method> methods = runnable(bucket_of(problem_, profile_));
    const auto found = std::ranges::find(methods, family, &Method::family);
    if (found == methods.end()) throw Error(ErrorCode::invalid_argument, "this GPU has no such rung for this product");
    return std::move(load({*found}).front());
  }

  /// Other divisions of an mma.sync tile among warps and blocks, in either arithmetic.
  [[nodiscard]] std::vector<Method> warp_variants(const Method& base) const {
    using Variants = std::vector<std::pair<gpu::TileShape, int>>;  // with the blocks that share a multiprocessor
    const int tokens = static_cast<int>(std::min<std::int64_t>(problem_.tokens, 32));
    const Variants few{{{tokens, 8, 1, 2, 0}, 2}, {{tokens, 8, 1, 4, 0}, 2}, {{tokens, 16, 1, 3, 0}, 1},
                       {{tokens, 8, 2, 3, 0}, 1}, {{tokens, 4, 1, 3, 0}, 4}, {{tokens, 4, 2, 3, 0}, 3},
                       {{tokens, 8, 1, 3, 0}, 1}};
    const Variants many{{{64, 8, 2, 2, 0}, 1}, {{64, 4, 2, 2, 0}, 2}, {{128, 8, 2, 2, 0}, 1}, {{128, 4, 2, 2, 0}, 2},
                        {{96, 8, 2, 2, 0}, 1}, {{64, 8, 1, 2, 0}, 2}, {{128, 12, 1, 2, 0}, 1}};
    std::vector<Method> methods;
    for (const Method& other : runnable(bucket_of(problem_, profile_))) {
      const bool is_new = std::ranges::count(methods, other.math, &Method::math) == 0;
      if (other.family != base.family || !is_new || methods.size() > few.size()) continue;
      for (const auto& [shape, blocks] : problem_.tokens <= 32 ? few : many) {
        methods.emplace_back(other).shape = shape;
        methods.back().blocks_per_sm = blocks;
      }
    }
    std::erase_if(methods, [&](const Method& method) { return method.shared_bytes(format_) > profile_.smpbo; });
    return methods;
  }

  /// Other rings for a wgmma tile.
  [[nodiscard]] std::vector<Method> ring_variants(const Method& base) const {
    if (base.family == Method::Family::tiled) return warp_variants(base);
    if (base.family != Method::Family::warpgroup) return {};
    std::vector<Method> methods(5, base);
    methods[0].shape.w_stages = 2;
    methods[1].shape.x_stages = 4;
    methods[1].shape.w_stages = 9;
    while (methods[1].shared_bytes(format_) > profile_.smpbo) --methods[1].shape.w_stages;
    methods[2].shape.x_chunks *= 2;
    methods[2].shape.x_stages = base.shape.tokens < 64 ? 8 : 3;
    methods[3].group_steps = base.group_steps == 2 ? 4 : 2;
    methods[4].shape.x_stages = 3;
    if (base.shape.tokens <= 32) methods[4].shape.warps = 16;
    if (base.shape.tokens >= 128) methods.emplace_back(base).shape = tuning::wide_tile.shape;
    std::erase_if(methods, [&](const Method& method) { return method.shared_bytes(format_) > profile_.smpbo; });
    return methods;
  }

  /// Those with the lowest estimates.
  [[nodiscard]] std::vector<StreamPlan> plausible_plans(const Method& method) const {
    std::vector<StreamPlan> plans = stream_plans(std::array{GroupShape{method, &format_, extent_}}, profile_);
    std::ranges::sort(plans, {}, &StreamPlan::microseconds);
    plans.resize(std::min<std::size_t>(plans.size(), 12));
    return plans;
  }

  template <class Plan>
  double report(const std::string& what, const MatmulKernels& kernels, const Plan& plan) {
    return report(what, [&](const Weights& weights) {
      Planner planner(engine_, gpu_.stream());
      ops::launch(planner, kernels, describe(weights, product_), plan);
    });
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
  const quant::FormatInfo& format_;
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
  const std::map<std::string_view, void (Sweep::*)()> modes{{"vector", &Sweep::vector}, {"stream", &Sweep::stream},
                                                            {"tiles", &Sweep::tiles},   {"rungs", &Sweep::rungs},
                                                            {"shapes", &Sweep::shapes}, {"cublas", &Sweep::cublas}};
  if (argc != 5 || !modes.contains(argv[1])) {
    std::fputs(
        "usage: bench_tune_matmul vector|stream|tiles|rungs|shapes|cublas FORMAT[,...] ROWSxCOLUMNS[,...] "
        "TOKENS[,...]\n",
        stderr);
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
        (sweep.*modes.at(argv[1]))();
      }
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
