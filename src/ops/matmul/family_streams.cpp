// The families for one token and for a few, in which each warp streams its own weights.
#include <algorithm>

#include "ops/matmul/family.hpp"
#include "ops/matmul/tuning.hpp"

namespace kiln::ops {
namespace {

using text::cat;
using Math = Method::Math;

constexpr int most_tokens = gpu::StreamGeometry::kMostTokens;

/// What the three have in common. `Kind` is the family's number.
template <Method::Family Kind>
class Streaming : public Family {
 public:
  static constexpr bool has_ring = Kind != Method::Family::stream;

  [[nodiscard]] std::vector<Method> methods(Math math, const Bucket& bucket, const Profile& profile) const override {
    const quant::FormatInfo& format = quant::info_of(bucket.format);
    Method method{.family = Kind, .math = math};
    method.shape.row_tiles = 1;
    method.shape.tokens = method.in_halves() ? most_tokens
                          : bucket.experts   ? 1
                                             : std::min(bucket.tokens(), most_tokens);
    const gpu::StreamLayout least{{format.strip.bytes(), gpu::StreamGeometry::kWarps, 0},
                                  token_bytes(method, format),
                                  method.shape.tokens,
                                  1,
                                  false};
    const bool shares = Kind == Method::Family::vector || format.coding == gpu::Coding::e2m1;
    method.stream_bytes = !has_ring ? std::clamp(profile.smpbo, least.bytes(), tuning::direct_stream_bytes)
                          : shares  ? tuning::shared_ring_bytes
                                    : tuning::sole_ring_bytes;
    return {method};
  }

  [[nodiscard]] std::string name(const Method& method) const override {
    return cat(Kind == Method::Family::vector ? "vector." : "stream.", has_ring ? "bulk." : "", math_of(method).name);
  }

  [[nodiscard]] std::string why_unfit(const Method& /*method*/, const Bucket& /*bucket*/,
                                      const Profile& profile) const override {
    return has_ring && profile.capability >= 120 ? "is meant for multiprocessors with 228 KiB of shared memory" : "";
  }

  [[nodiscard]] int threads(const Method& /*method*/, const quant::FormatInfo& /*format*/) const override {
    return gpu::kWarpSize * gpu::StreamGeometry::kWarps;
  }

  [[nodiscard]] std::int64_t most_slots(const MatmulKernels& kernels, const MatmulProblem& problem) const override {
    if (problem.experts_used > 0) return most_launch_slots;
    return kernels.method.math == Math::f32 ? most_exact_stream_tokens : kernels.method.shape.tokens;
  }

 protected:
  ~Streaming() = default;
};

class Vector final : public Streaming<Method::Family::vector> {
 public:
  [[nodiscard]] std::vector<Candidate> kernels(const Method& method, const quant::FormatInfo& format,
                                               bool /*experts*/) const override {
    Candidate kernel =
        jit::builtin_kernel({}, {format.header, "matmul/vector.cuh"}, cat("vector_matmul<", format.type, ">"));
    kernel.needs = needs_of(method.math);
    kernel.needs.insert(kernel.needs.begin(), Feature::bulk_copy);
    return {kernel};
  }

  void launch(Planner& planner, const MatmulKernels& kernels, const Job& job) const override {
    launch_vectors(planner, kernels, {{std::get<RepackedJob>(job).product}, nullptr, 0}, 1);
  }
};

template <Method::Family Kind>
class FewTokens final : public Streaming<Kind> {
  using Streaming<Kind>::has_ring;

 public:
  [[nodiscard]] std::vector<Candidate> kernels(const Method& method, const quant::FormatInfo& format,
                                               bool /*experts*/) const override {
    const MathInfo& math = math_of(method);
    const std::string type = method.in_halves() ? cat("StreamHalfMath<", format.type, ">")
                                                : cat(math.type, "<", format.type, ", 1, ", method.shape.tokens, ">");
    // Digits are decoded as they are loaded, so reading them ahead would only wait earlier.
    const char* direct = method.math == Math::f32 || format.has_digits ? "Prefetch<" : "ReadAhead<";
    Candidate kernel = jit::builtin_kernel(
        {},
        {format.header, math.header, has_ring ? "matmul/warp_ring.cuh" : "matmul/read_ahead.cuh", "matmul/stream.cuh"},
        cat("stream_matmul<", type, ", ", has_ring ? "WarpRing<" : direct, format.type, ">>"));
    kernel.needs = needs_of(method.math);
    if (has_ring) kernel.needs.insert(kernel.needs.begin(), {Feature::bulk_copy, Feature::cluster});
    return {kernel};
  }

  void launch(Planner& planner, const MatmulKernels& kernels, const Job& job) const override {
    const gpu::Product& product = std::get<RepackedJob>(job).product;
    const Extent extent = extent_of(product);
    const Profile& share = planner.share();
    const auto plan = [&] { return plan_stream(kernels.method, kernels.format, extent, share); };
    ops::launch(planner, kernels, product, kernels.stream_plans->get({extent, share.multiprocessors}, plan));
  }
};

void launch_group(Planner& planner, const MatmulKernels& kernels, const gpu::VectorProducts& products,
                  const VectorPlan& plan) {
  planner.launch(kernels.choice, 0, {.grid = plan.grid, .block = plan.block, .shared_bytes = plan.shared_bytes},
                 products, plan.geometry);
}

}  // namespace

const Family& vector_family() {
  static constexpr Vector family;
  return family;
}

const Family& ring_stream_family() {
  static constexpr FewTokens<Method::Family::ring_stream> family;
  return family;
}

const Family& stream_family() {
  static constexpr FewTokens<Method::Family::stream> family;
  return family;
}

void launch(Planner& planner, const MatmulKernels& kernels, const gpu::Product& product, const StreamPlan& plan) {
  gpu::StreamGeometry geometry = plan.geometry;
  const Launch config{
      .grid = plan.grid, .block = plan.block, .shared_bytes = plan.shared_bytes, .cluster = geometry.paired ? 2U : 1U};
  if (plan.grid.x == 1 || geometry.paired) return planner.launch(kernels.choice, 0, config, product, geometry);
  Scratch scratch = planner.scratch();
  geometry.mailboxes = scratch.mailboxes();
  planner.launch(kernels.choice, 0, config, product, geometry);
}

void launch(Planner& planner, const MatmulKernels& kernels, const gpu::Product& product, const VectorPlan& plan) {
  launch_group(planner, kernels, {{product}, nullptr, 0}, plan);
}

void launch_vectors(Planner& planner, const MatmulKernels& kernels, const gpu::VectorProducts& products,
                    std::size_t count) {
  std::array<Extent, gpu::VectorProducts::kMost> extents{};
  for (std::size_t i = 0; i < count; ++i) extents.at(i) = extent_of(products.parts[i]);
  launch_group(planner, kernels, products,
               plan_vector(kernels.method, kernels.format, std::span(extents).first(count), planner.share()));
}

}  // namespace kiln::ops
