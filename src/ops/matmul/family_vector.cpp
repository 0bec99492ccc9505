// The family for one token, and its kernels for mixes of formats.
#include <algorithm>

#include "ops/matmul/group.hpp"
#include "ops/matmul/tuning.hpp"

namespace kiln::ops {
namespace {

using text::cat;
using Feed = Method::Feed;
using Math = Method::Math;

constexpr int block_threads = gpu::kWarpSize * gpu::StreamGeometry::kWarps;

Candidate vector_kernel(std::span<const GroupShape> formats, Sharing sharing) {
  const Method& method = formats[0].method;
  const FeedInfo& feed = feed_of(method);
  std::string types(feed.type), source;
  int codebook_at = 0, bytes = 0;
  for (const GroupShape& part : formats) {
    types += cat(", ", part.method.staged_type(*part.format, codebook_at));
    source += cat("#include \"", part.format->header, "\"\n");
    if (sharing == Sharing::gated) codebook_at += part.method.codebook_bytes(*part.format);
    bytes = std::max(bytes, part.method.stream_bytes);
  }
  constexpr std::array entries{"vector_matmul<", "gated_vector_matmul<", "summed_vector_matmul<"};
  Candidate kernel = jit::builtin_kernel(
      {}, {"quant/staged.cuh", feed.header, sharing == Sharing::summed ? "matmul/vector_sum.cuh" : "matmul/vector.cuh"},
      cat(entries.at(static_cast<std::size_t>(sharing)), types, ">"));
  kernel.source += source;
  kernel.needs = needs_of(method.math, method.feed);
  kernel.shared_bytes = bytes;
  kernel.threads = block_threads;
  return kernel;
}

/// Two codebooks leave no room for copies.
std::vector<GroupShape> in_mix(std::span<const GroupShape> parts, Sharing sharing) {
  std::vector<GroupShape> mix(parts.begin(), parts.end());
  for (GroupShape& part : mix)
    part.method.codebook_copies = sharing == Sharing::gated ? 1 : part.method.codebook_copies;
  return mix;
}

template <class... More>
void launch_plan(Planner& planner, const jit::Choice& choice, const gpu::Products& products, const VectorPlan& plan,
                 const More&... arguments) {
  const Predecessor launch{.routing = routing_after(planner, products.parts[0]),
                           .takes_half = plan.shared_bytes == tuning::over_half_bytes};
  planner.launch(choice, 0, {.grid = plan.grid, .block = plan.block, .shared_bytes = plan.shared_bytes},
                 with_early_routing(planner, products), plan.geometry, arguments...);
  planner.note(launch);
}

VectorPlan plan_next(Planner& planner, std::span<const GroupShape> parts, Sharing sharing) {
  return plan_vector(parts, sharing, planner.share(), planner.is_sole_user() ? &planner.predecessor() : nullptr);
}

/// Products in different formats share a launch if a kernel for just that mix can be had.
void launch_vectors(Planner& planner, const Group& group, Sharing sharing) {
  if (group.is_mixed()) {
    const VectorPlan plan = plan_next(planner, in_mix(group.shapes(), sharing), sharing);
    if (const jit::Choice* mixed = plan.shared_bytes > 0 ? group.mixed_kernel(planner, sharing) : nullptr)
      return launch_plan(planner, *mixed, group.products(), plan);
  }
  for (const Group& run : group.by_kernels())
    launch_plan(planner, run.kernels().choice, run.products(), plan_next(planner, run.shapes(), Sharing::blocks));
}

class Vector final : public GroupFamily {
 public:
  [[nodiscard]] std::vector<Method> methods(Math math, const Bucket& bucket, const Profile& profile) const override {
    const quant::FormatInfo& format = quant::info_of(bucket.format);
    const auto fed_by = [&](Feed feed) {
      Method method{.family = Method::Family::vector, .math = math, .feed = feed};
      method.shape.tokens = method.shape.row_tiles = 1;
      if (feed == Feed::bulk && profile.smpbo >= tuning::over_half_bytes + tuning::shared_ring_bytes) {
        method.blocks_per_sm = 2;
        method.codebook_copies = tuning::codebook_copies(format);
      }
      method.stream_bytes = std::max(
          std::min(profile.smpbo, method.blocks_per_sm == 2 ? tuning::over_half_bytes : tuning::shared_ring_bytes),
          least_vector_bytes(method, format));
      return method;
    };
    if (math == Math::fixed) return {fed_by(Feed::bulk), fed_by(Feed::copies), fed_by(Feed::loads)};
    return {fed_by(Feed::loads)};
  }

  [[nodiscard]] std::string name(const Method& method) const override {
    return cat("vector.", feed_of(method).prefix, math_of(method).name);
  }

  [[nodiscard]] std::vector<Candidate> kernels(const Method& method, const quant::FormatInfo& format,
                                               bool /*experts*/) const override {
    return {vector_kernel(std::array{GroupShape{method, &format, {}}}, Sharing::blocks)};
  }

  [[nodiscard]] int threads(const Method& /*method*/, const quant::FormatInfo& /*format*/) const override {
    return block_threads;
  }

  [[nodiscard]] std::int64_t most_slots(const MatmulKernels& /*kernels*/, const MatmulProblem& problem) const override {
    return problem.experts_used > 0 ? most_launch_slots : 1;
  }

  void launch_group(Planner& planner, const Group& group) const override {
    launch_vectors(planner, group, Sharing::blocks);
  }

  [[nodiscard]] bool mixes_formats() const override { return true; }
  [[nodiscard]] Candidate mixed_kernel(std::span<const GroupShape> formats, Sharing sharing) const override {
    return vector_kernel(in_mix(formats, sharing), sharing);
  }
};

}  // namespace

const Family& vector_family() {
  static constexpr Vector family;
  return family;
}

void launch_gated_vectors(Planner& planner, const Group& group) { launch_vectors(planner, group, Sharing::gated); }

bool launch_summed_vectors(Planner& planner, const Group& group, gpu::SlotSum sum) {
  if (sum.used > gpu::StreamGeometry::kWarps) return false;
  std::vector<GroupShape> shapes = group.shapes();
  shapes[0].extent.slots /= sum.used;
  shapes[0].extent.summed = sum.used;
  const VectorPlan plan = plan_next(planner, shapes, Sharing::summed);
  const jit::Choice* kernel = plan.shared_bytes > 0 ? group.mixed_kernel(planner, Sharing::summed) : nullptr;
  if (kernel == nullptr) return false;
  sum.slot_warps = static_cast<int>(plan.block.y) / sum.used;
  launch_plan(planner, *kernel, group.products(), plan, sum);
  return true;
}

void launch(Planner& planner, const MatmulKernels& kernels, const gpu::Product& product, const VectorPlan& plan) {
  launch_plan(planner, kernels.choice, {{product}}, plan);
}

}  // namespace kiln::ops
