// The families for a few tokens, in which each warp streams its own weights.
#include <algorithm>

#include "ops/matmul/family.hpp"
#include "ops/matmul/tuning.hpp"

namespace kiln::ops {
namespace {

using text::cat;
using Feed = Method::Feed;
using Math = Method::Math;

constexpr int most_tokens = gpu::StreamGeometry::kMostTokens;

/// `Kind` is the family's number: its weights pass through a ring, or go straight to registers.
template <Method::Family Kind>
class FewTokens final : public Family {
 public:
  [[nodiscard]] std::vector<Method> methods(Math math, const Bucket& bucket, const Profile& profile) const override {
    const quant::FormatInfo& format = quant::info_of(bucket.format);
    const auto fed_by = [&](Feed feed) {
      Method method{.family = Kind, .math = math, .feed = feed};
      method.shape.row_tiles = 1;
      method.shape.tokens = method.in_halves() ? most_tokens
                            : bucket.experts   ? 1
                                               : std::min(bucket.tokens(), most_tokens);
      if (feed == Feed::bulk) {
        method.codebook_copies = tuning::codebook_copies(format);
        method.stream_bytes = format.coding == gpu::Coding::e2m1 ? tuning::shared_ring_bytes : tuning::sole_ring_bytes;
        return method;
      }
      const gpu::StreamLayout least{
          {format.strip.bytes(), gpu::StreamGeometry::kWarps, feed == Feed::copies, method.codebook_bytes(format)},
          token_bytes(method, format),
          method.shape.tokens,
          1,
          false};
      const int most = feed == Feed::copies ? tuning::sole_ring_bytes : tuning::direct_stream_bytes;
      method.stream_bytes = std::clamp(profile.smpbo, least.bytes(), most);
      return method;
    };
    if (Kind == Method::Family::ring_stream) return {fed_by(Feed::bulk), fed_by(Feed::copies)};
    return {fed_by(Feed::loads)};
  }

  [[nodiscard]] std::string name(const Method& method) const override {
    return cat("stream.", feed_of(method).prefix, math_of(method).name);
  }

  [[nodiscard]] std::string why_unfit(const Method& method, const Bucket& /*bucket*/,
                                      const Profile& profile) const override {
    return method.feed == Feed::bulk && profile.capability >= 120
               ? "is meant for multiprocessors with 228 KiB of shared memory"
               : "";
  }

  [[nodiscard]] std::vector<Candidate> kernels(const Method& method, const quant::FormatInfo& format,
                                               bool /*experts*/) const override {
    const MathInfo& math = math_of(method);
    const std::string staged = method.staged_type(format);
    const std::string type = method.in_halves() ? cat("StreamHalfMath<", staged, ">")
                                                : cat(math.type, "<", staged, ", 1, ", method.shape.tokens, ">");
    // Digits are decoded as they are loaded, so reading them ahead would only wait earlier.
    const bool prefetches = method.feed == Feed::loads && (method.math == Math::f32 || format.has_digits);
    Candidate kernel = jit::builtin_kernel(
        {}, {format.header, "quant/staged.cuh", math.header, feed_of(method).header, "matmul/stream.cuh"},
        cat("stream_matmul<", type, ", ", prefetches ? "Prefetch" : feed_of(method).type, "<", staged, ">>"));
    kernel.needs = needs_of(method.math, method.feed);
    if (method.feed == Feed::bulk) kernel.needs.insert(kernel.needs.begin() + 1, Feature::cluster);
    return {kernel};
  }

  [[nodiscard]] int threads(const Method& /*method*/, const quant::FormatInfo& /*format*/) const override {
    return gpu::kWarpSize * gpu::StreamGeometry::kWarps;
  }

  [[nodiscard]] std::int64_t most_slots(const MatmulKernels& kernels, const MatmulProblem& problem) const override {
    if (problem.experts_used > 0) return most_launch_slots;
    return kernels.method.math == Math::f32 ? most_exact_stream_tokens : kernels.method.shape.tokens;
  }

  void launch(Planner& planner, const MatmulKernels& kernels, const Job& job) const override {
    const gpu::Product& product = std::get<RepackedJob>(job).product;
    const Extent extent = extent_of(product);
    const Profile& share = planner.share();
    const auto plan = [&] { return plan_stream(kernels.method, kernels.format, extent, share); };
    ops::launch(planner, kernels, product, kernels.stream_plans->get({extent, share.multiprocessors}, plan));
  }
};

}  // namespace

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

}  // namespace kiln::ops
