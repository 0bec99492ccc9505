// The family for one token, and its kernels for mixes of formats.
#include <algorithm>

#include "ops/matmul/plan.hpp"
#include "ops/matmul/tuning.hpp"
#include "ops/matmul/vectors.hpp"
#include "ops/recorded.hpp"

namespace kiln::ops {
namespace {

using text::cat;
using Feed = Method::Feed;
using Math = Method::Math;

constexpr int block_threads = gpu::kWarpSize * gpu::StreamGeometry::kWarps;

Candidate vector_kernel(std::span<const VectorPart> formats, VectorSharing sharing) {
  const Method& method = formats[0].method;
  const FeedInfo& feed = feed_of(method);
  std::string types(feed.type), source;
  int codebook_at = 0, bytes = 0;
  for (const VectorPart& part : formats) {
    types += cat(", ", part.method.staged_type(*part.format, codebook_at));
    source += cat("#include \"", part.format->header, "\"\n");
    if (sharing == VectorSharing::warps) codebook_at += part.method.codebook_bytes(*part.format);
    bytes = std::max(bytes, part.method.stream_bytes);
  }
  Candidate kernel =
      jit::builtin_kernel({}, {"quant/staged.cuh", feed.header, "matmul/vector.cuh"},
                          cat(sharing == VectorSharing::warps ? "gated_" : "", "vector_matmul<", types, ">"));
  kernel.source.insert(0, source);
  kernel.needs = needs_of(method.math, method.feed);
  kernel.shared_bytes = bytes;
  kernel.threads = block_threads;
  return kernel;
}

class Vector final : public Family {
 public:
  [[nodiscard]] std::vector<Method> methods(Math math, const Bucket& bucket, const Profile& profile) const override {
    const quant::FormatInfo& format = quant::info_of(bucket.format);
    const auto fed_by = [&](Feed feed) {
      Method method{.family = Method::Family::vector, .math = math, .feed = feed};
      method.shape.tokens = method.shape.row_tiles = 1;
      if (feed == Feed::bulk && profile.smpbo >= 2 * tuning::shared_ring_bytes) {
        method.blocks_per_sm = 2;
        method.codebook_copies = tuning::codebook_copies(format);
      }
      method.stream_bytes =
          std::max(std::min(profile.smpbo, tuning::shared_ring_bytes), least_vector_bytes(method, format));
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
    return {vector_kernel(std::array{VectorPart{method, &format, {}}}, VectorSharing::blocks)};
  }

  [[nodiscard]] int threads(const Method& /*method*/, const quant::FormatInfo& /*format*/) const override {
    return block_threads;
  }

  [[nodiscard]] std::int64_t most_slots(const MatmulKernels& /*kernels*/, const MatmulProblem& problem) const override {
    return problem.experts_used > 0 ? most_launch_slots : 1;
  }

  void launch(Planner& planner, const MatmulKernels& kernels, const Job& job) const override {
    launch_vectors(planner, std::array{&kernels}, {{std::get<RepackedJob>(job).product}, nullptr, 0},
                   VectorSharing::blocks);
  }
};

/// Two codebooks leave no room for copies.
VectorPart in_mix(VectorPart part, VectorSharing sharing) {
  if (sharing == VectorSharing::warps) part.method.codebook_copies = 1;
  return part;
}

/// The kernel for two or three formats.
struct MixKey {
  std::vector<Format> formats;
  VectorSharing sharing;
  Math math;
  Feed feed;

  [[nodiscard]] jit::Ladder ladder(const Profile& profile) const {
    std::vector<VectorPart> parts;
    std::vector<std::string_view> names;
    jit::Problem problem{"mixed_matmul", {{"gated", sharing == VectorSharing::warps}, {"formats", formats.size()}}};
    for (const Format format : formats) {
      const std::vector<Method> methods = vector_family().methods(math, {format}, profile);
      problem.values[cat("format ", parts.size())] = static_cast<int>(format);
      parts.push_back(in_mix({*std::ranges::find(methods, feed, &Method::feed), &quant::info_of(format), {}}, sharing));
      names.push_back(name(format));
    }
    return generated_ladder(
        cat(sharing == VectorSharing::warps ? "gated " : "", "matmul of 1 token in ", text::join(names, " and ")),
        vector_kernel(parts, sharing), std::move(problem));
  }

  auto operator<=>(const MixKey&) const = default;
};

void launch_plan(Planner& planner, const jit::Choice& choice, const gpu::VectorProducts& products,
                 const VectorPlan& plan) {
  planner.launch(choice, 0, {.grid = plan.grid, .block = plan.block, .shared_bytes = plan.shared_bytes}, products,
                 plan.geometry);
}

bool launch_mix(Planner& planner, std::vector<VectorPart> parts, const gpu::VectorProducts& products,
                VectorSharing sharing) {
  const Method first = parts[0].method;
  MixKey key{{}, sharing, first.math, first.feed};
  for (VectorPart& part : parts) {
    if (part.method.math != first.math || part.method.feed != first.feed) return false;
    if (key.formats.empty() || key.formats.back() != part.format->format) key.formats.push_back(part.format->format);
    part = in_mix(part, sharing);
  }
  if (key.formats.size() == 1) return false;
  const VectorPlan plan = plan_vector(parts, sharing, planner.share());
  if (plan.shared_bytes == 0) return false;
  const jit::Choice& choice = planner.choose(key);
  if (is_generated(choice)) launch_plan(planner, choice, products, plan);
  return is_generated(choice);
}

}  // namespace

const Family& vector_family() {
  static constexpr Vector family;
  return family;
}

void launch_vectors(Planner& planner, std::span<const MatmulKernels* const> kernels,
                    const gpu::VectorProducts& products, VectorSharing sharing) {
  std::vector<VectorPart> parts;
  for (const MatmulKernels* own : kernels)
    parts.push_back({own->method, &own->format, extent_of(products.parts[parts.size()])});
  if (parts.size() > 1 && launch_mix(planner, parts, products, sharing)) return;

  gpu::VectorProducts run = products;
  for (std::size_t first = 0, count = 0; first < parts.size(); first += count) {
    for (count = 0; first + count < parts.size() && kernels[first + count] == kernels[first]; ++count)
      run.parts[count] = products.parts[first + count];
    launch_plan(planner, kernels[first]->choice, run,
                plan_vector(std::span(parts).subspan(first, count), VectorSharing::blocks, planner.share()));
  }
}

void launch(Planner& planner, const MatmulKernels& kernels, const gpu::Product& product, const VectorPlan& plan) {
  launch_plan(planner, kernels.choice, {{product}, nullptr, 0}, plan);
}

jit::Ladder recorded_mix(const jit::Problem& problem, const Profile& profile) {
  const bool gated = recorded_value(problem, "gated", 0, 1) != 0;
  MixKey key{{}, gated ? VectorSharing::warps : VectorSharing::blocks, {}, {}};
  while (std::ssize(key.formats) < recorded_value(problem, "formats", 2, gated ? 2 : gpu::VectorProducts::kMost)) {
    key.formats.push_back(static_cast<Format>(recorded_value(problem, cat("format ", key.formats.size()))));
    if (quant::info_of(key.formats.back()).is_float())
      throw Error(ErrorCode::bad_file, "a recorded mixed_matmul has weights that are floats; record again");
  }
  // The first rung that this GPU can run is the one that goes with its kernels for single formats.
  jit::Ladder all;
  for (const Method& method : methods_for({key.formats[0]}, profile)) {
    if (method.family != Method::Family::vector) continue;
    key.math = method.math, key.feed = method.feed;
    jit::Ladder ladder = key.ladder(profile);
    if (!all.rungs.empty()) ladder.rungs.insert(ladder.rungs.begin(), all.rungs.begin(), all.rungs.end() - 1);
    all = std::move(ladder);
  }
  return all;
}

}  // namespace kiln::ops
