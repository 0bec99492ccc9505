// The families for a few tokens, in which each warp streams its own weights.
#include <algorithm>

#include "ops/matmul/group.hpp"
#include "ops/matmul/tuning.hpp"

namespace kiln::ops {
namespace {

using text::cat;
using Feed = Method::Feed;
using Math = Method::Math;

constexpr int most_tokens = gpu::StreamGeometry::kMostTokens;

constexpr int block_threads = gpu::kWarpSize * gpu::StreamGeometry::kWarps;

Candidate stream_kernel(std::span<const GroupShape> formats) {
  const Method& method = formats[0].method;
  const MathInfo& math = math_of(method);
  std::string types, source;
  bool prefetches = method.math == Math::f32;
  int bytes = 0;
  for (const auto& [own, format, extent] : formats) {
    const std::string staged = own.staged_type(*format);
    types += own.in_halves() ? cat(", StreamHalfMath<", staged, ", ", own.shape.tokens, ">")
                             : cat(", ", math.type, "<", staged, ", 1, ", own.shape.tokens, ">");
    source += cat("#include \"", format->header, "\"\n");
    prefetches |= format->has_digits;  // they are decoded as they are loaded, so reading ahead would only wait earlier
    bytes = std::max(bytes, own.stream_bytes);
  }
  Candidate kernel = jit::builtin_kernel(
      {}, {"quant/staged.cuh", math.header, feed_of(method).header, "matmul/stream.cuh"},
      cat("stream_matmul<", prefetches && method.feed == Feed::loads ? "Prefetch" : feed_of(method).type, types, ">"));
  kernel.source += source;
  kernel.needs = needs_of(method.math, method.feed);
  if (method.feed == Feed::bulk) kernel.needs.insert(kernel.needs.begin() + 1, Feature::cluster);
  kernel.shared_bytes = bytes;
  kernel.threads = block_threads;
  return kernel;
}

void launch_plan(Planner& planner, const jit::Choice& choice, const gpu::Products& products, const StreamPlan& plan) {
  gpu::StreamGeometry geometry = plan.geometry;
  const Launch config{
      .grid = plan.grid, .block = plan.block, .shared_bytes = plan.shared_bytes, .cluster = geometry.paired ? 2U : 1U};
  const Predecessor launch{.routing = routing_after(planner, products.parts[0])};
  if (plan.grid.x == 1 || geometry.paired) {
    planner.launch(choice, 0, config, with_early_routing(planner, products), geometry);
  } else {
    Scratch scratch = planner.scratch();
    geometry.mailboxes = scratch.mailboxes();
    planner.launch(choice, 0, config, with_early_routing(planner, products), geometry);
  }
  planner.note(launch);
}

void launch_streams(Planner& planner, const jit::Choice& choice, const Group& group) {
  std::vector<std::pair<Format, Extent>> key;
  key.reserve(group.size());
  for (std::size_t i = 0; i < group.size(); ++i)
    key.emplace_back(group.kernels(i).format.format, extent_of(group.product(i)));
  const Profile& share = planner.share();
  const auto plan = [&] { return plan_stream(group.shapes(), share); };
  launch_plan(planner, choice, group.products(), group.kernels().stream_plans->get({key, share.multiprocessors}, plan));
}

/// `Kind` is the family's number: its weights pass through a ring, or go straight to registers.
template <Method::Family Kind>
class FewTokens final : public GroupFamily {
 public:
  [[nodiscard]] std::vector<Method> methods(Math math, const Bucket& bucket, const Profile& profile) const override {
    const quant::FormatInfo& format = quant::info_of(bucket.format);
    const auto fed_by = [&](Feed feed) {
      Method method{.family = Kind, .math = math, .feed = feed};
      method.shape.row_tiles = 1;
      method.shape.tokens = method.in_halves() ? std::max(bucket.tokens(), most_tokens)
                            : bucket.experts   ? 1
                                               : std::min(bucket.tokens(), most_tokens);
      if (feed == Feed::bulk) {
        method.codebook_copies = tuning::codebook_copies(format);
        method.stream_bytes = tuning::sole_ring_bytes;
        return method;
      }
      const int most = feed == Feed::copies ? tuning::sole_ring_bytes : tuning::direct_stream_bytes;
      method.stream_bytes = std::clamp(profile.smpbo, least_stream_bytes(method, format), most);
      return method;
    };
    if (Kind == Method::Family::ring_stream) return {fed_by(Feed::bulk), fed_by(Feed::copies)};
    return {fed_by(Feed::loads)};
  }

  [[nodiscard]] std::string name(const Method& method) const override {
    return cat("stream.", feed_of(method).prefix, math_of(method).name,
               method.shape.tokens > most_tokens ? cat(".x", method.shape.tokens) : "");
  }

  [[nodiscard]] std::string why_unfit(const Method& method, const Bucket& /*bucket*/,
                                      const Profile& profile) const override {
    return method.feed == Feed::bulk && profile.capability >= 120
               ? "is meant for multiprocessors with 228 KiB of shared memory"
               : "";
  }

  [[nodiscard]] std::vector<Candidate> kernels(const Method& method, const quant::FormatInfo& format,
                                               bool /*experts*/) const override {
    return {stream_kernel(std::array{GroupShape{method, &format, {}}})};
  }

  [[nodiscard]] int threads(const Method& /*method*/, const quant::FormatInfo& /*format*/) const override {
    return block_threads;
  }

  [[nodiscard]] std::int64_t most_slots(const MatmulKernels& kernels, const MatmulProblem& problem) const override {
    if (problem.experts_used > 0) return most_launch_slots;
    return kernels.method.math == Math::f32 ? most_exact_stream_tokens : kernels.method.shape.tokens;
  }

  void launch_group(Planner& planner, const Group& group) const override {
    for (const Group& alike : group.by_pieces()) {
      if (const jit::Choice* mixed =
              alike.is_mixed() && alike.product().slots > 1 ? alike.mixed_kernel(planner) : nullptr) {
        launch_streams(planner, *mixed, alike);
        continue;
      }
      for (const Group& run : alike.by_kernels()) launch_streams(planner, run.kernels().choice, run);
    }
  }

  [[nodiscard]] bool mixes_formats() const override { return true; }
  [[nodiscard]] Candidate mixed_kernel(std::span<const GroupShape> formats, Sharing /*sharing*/) const override {
    return stream_kernel(formats);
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
  launch_plan(planner, kernels.choice, {{product}}, plan);
}

}  // namespace kiln::ops
