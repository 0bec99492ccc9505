// The families for many tokens, in which a block takes a tile of rows by tokens.
#include <algorithm>

#include "ops/matmul/packing.hpp"
#include "ops/matmul/tuning.hpp"

namespace kiln::ops {
namespace {

using std::int64_t;
using text::cat;
using Math = Method::Math;

constexpr int routing_threads = 1024;

std::string shape_text(const gpu::TileShape& s) {
  return cat("  static constexpr TileShape kShape{", s.tokens, ", ", s.warps, ", ", s.row_tiles, ", ", s.x_stages, ", ",
             s.w_stages, ", ", s.x_chunks, "};\n");
}

std::string tile_name(const Method& method) { return cat(16 * method.shape.panel_tiles(), "x", method.shape.tokens); }

/// The product, the pass that packs x and, with experts, the one that sorts the slots.
std::vector<Candidate> with_passes(Candidate product, const std::string& image, bool experts) {
  Candidate pack = pack_kernel("matmul/pack.cuh", image);
  // For the conversions and comparisons that came with that mma.
  if (std::ranges::count(product.needs, Feature::mma_k16) > 0) pack.needs = {Feature::mma_k16};
  std::vector kernels{std::move(product), std::move(pack)};
  if (experts) {
    kernels.push_back(jit::builtin_kernel("route", {"matmul/route.cuh"}, "route_slots"));
    kernels.back().shared_bytes = sizeof(gpu::RouteLayout);
  }
  return kernels;
}

class Tiling : public Family {
 public:
  [[nodiscard]] std::int64_t most_slots(const MatmulKernels& kernels, const MatmulProblem& problem) const override {
    return most_packed_slots(kernels, problem);
  }

  void launch(Planner& planner, const MatmulKernels& kernels, const Job& job) const override {
    const gpu::Product& product = std::get<RepackedJob>(job).product;
    ops::launch(planner, kernels, product,
                plan_tiles(kernels.method, kernels.format, extent_of(product), planner.share()));
  }

 protected:
  ~Tiling() = default;
};

class Warpgroup final : public Tiling {
 public:
  /// With the deepest rings that are of use and fit.
  [[nodiscard]] std::vector<Method> methods(Math math, const Bucket& bucket, const Profile& profile) const override {
    using Size = Bucket::Size;
    const quant::FormatInfo& format = quant::info_of(bucket.format);
    const bool decodes_slowly =
        format.strip.high_bits > 0 || format.has_digits || format.coding == gpu::Coding::codebook;
    const auto& tuned = bucket.size == Size::large && decodes_slowly
                            ? tuning::wide_tile
                            : tuning::warpgroup_tiles.at(static_cast<std::size_t>(bucket.size) -
                                                         static_cast<std::size_t>(Size::tile16));
    Method method{
        .family = Method::Family::warpgroup, .math = math, .shape = tuned.shape, .group_steps = tuned.group_steps};
    if (format.strip.high_bits == 2) method.group_steps = 2;  // for registers
    method.codebook_copies = tuning::codebook_copies(format);
    gpu::TileShape& shape = method.shape;
    while (shared_bytes(method, format) > profile.smpbo && (shape.w_stages > 2 || shape.x_stages > 3)) {
      --(shape.w_stages > 2 ? shape.w_stages : shape.x_stages);
    }
    return {method};
  }

  [[nodiscard]] std::string name(const Method& method) const override { return "wgmma." + tile_name(method); }

  [[nodiscard]] std::vector<Candidate> kernels(const Method& method, const quant::FormatInfo& format,
                                               bool experts) const override {
    using enum Feature;
    Candidate product = jit::builtin_kernel(
        {}, {format.header, "quant/staged.cuh", "matmul/warpgroup.cuh"}, "warpgroup_matmul<Config>",
        cat("struct Config {\n  using Format = ", method.staged_type(format), ";\n", shape_text(method.shape),
            "  static constexpr int kGroupSteps = ", method.group_steps, ";\n};\n"));
    product.needs = {wgmma, setmaxnreg, bulk_copy, mma_k16, f16_math};
    return with_passes(std::move(product), cat("SwizzledImage<", format.strip.piece, ">"), experts);
  }

  [[nodiscard]] int shared_bytes(const Method& method, const quant::FormatInfo& format) const override {
    return gpu::WarpgroupLayout{method.shape, format.strip, method.codebook_bytes(format)}.bytes();
  }
  [[nodiscard]] int threads(const Method& method, const quant::FormatInfo& format) const override {
    return gpu::WarpgroupLayout{method.shape, format.strip}.threads();
  }
  [[nodiscard]] int token_bytes(const Method& /*method*/, const quant::FormatInfo& format) const override {
    return 2 * format.strip.k_tile();
  }
};

class Tiled final : public Tiling {
 public:
  /// The largest tile first.
  [[nodiscard]] std::vector<Method> methods(Math math, const Bucket& bucket,
                                            const Profile& /*profile*/) const override {
    const Math tuned_as = math == Math::f16_turing                         ? Math::f16
                          : math == Math::int8_turing || math == Math::fp4 ? Math::int8
                                                                           : math;
    std::vector<Method> all;
    for (const tuning::TiledTile& tuned : tuning::tiled_tiles) {
      if (tuned.math == tuned_as && tuned.shape.tokens <= bucket.tokens())
        all.push_back({.family = Method::Family::tiled,
                       .math = math,
                       .shape = tuned.shape,
                       .blocks_per_sm = tuned.blocks_per_sm});
    }
    return all;
  }

  [[nodiscard]] std::string name(const Method& method) const override {
    return cat("tiled.", math_of(method).name, ".", tile_name(method));
  }

  [[nodiscard]] std::vector<Candidate> kernels(const Method& method, const quant::FormatInfo& format,
                                               bool experts) const override {
    const MathInfo& math = math_of(method);
    Candidate product = jit::builtin_kernel(
        {}, {format.header, "quant/staged.cuh", math.header, "matmul/tiled.cuh"}, "tiled_matmul<Config>",
        cat("struct Config {\n  using Math = ", math.type, "<", method.staged_type(format), ", ",
            method.shape.row_tiles, ", ", method.shape.tokens, ">;\n", shape_text(method.shape),
            "  static constexpr int kBlocksPerSm = ", method.blocks_per_sm, ";\n};\n"));
    product.needs = needs_of(method.math);
    // Its many scales and offsets leave the largest int8 tile short of registers, and at this level fewer are spilled.
    if (format.name == "q2_k" && method.math == Math::int8 && method.shape.tokens == 64) {
      product.options.emplace_back("--ptxas-options=--register-usage-level=8");
    }
    return with_passes(std::move(product), cat("PieceImage<", math.activations, "<", format.strip.piece, ">>"),
                       experts);
  }

  [[nodiscard]] int shared_bytes(const Method& method, const quant::FormatInfo& format) const override {
    return gpu::TiledLayout{method.shape, token_bytes(method, format), method.codebook_bytes(format)}.bytes();
  }
};

}  // namespace

const Family& warpgroup_family() {
  static constexpr Warpgroup family;
  return family;
}

const Family& tiled_family() {
  static constexpr Tiled family;
  return family;
}

void launch(Planner& planner, const MatmulKernels& kernels, const gpu::Product& product, const TilePlan& plan) {
  const Extent extent = extent_of(product);
  const bool experts = product.experts != nullptr;
  const int64_t positions = most_positions(extent);
  const int segments = product.k_tiles / plan.segment_k_tiles;
  ScratchLayout layout;
  const std::size_t image = layout.add(positions * product.k_tiles * kernels.method.token_bytes(kernels.format));
  const std::size_t units = layout.add(segments * positions * sizeof(float));
  const std::size_t places = layout.add(experts ? (product.slots + 1) * sizeof(int) : 0);
  const std::size_t slots = layout.add(experts ? positions * sizeof(int) : 0);
  const std::size_t batches =
      layout.add(experts ? most_batches(extent, kernels.method.shape.tokens) * sizeof(gpu::Batch) : 0);

  Scratch scratch = planner.scratch();
  std::byte* base = scratch.bytes(layout.bytes());
  const gpu::Packed packed{.image = reinterpret_cast<gpu::u8*>(base + image),
                           .units = reinterpret_cast<float*>(base + units),
                           .positions = static_cast<int>(positions),
                           .segment_k_tiles = plan.segment_k_tiles,
                           .position_of_slot = reinterpret_cast<int*>(base + places) + 1,
                           .slot_at_position = reinterpret_cast<int*>(base + slots),
                           .batches = reinterpret_cast<gpu::Batch*>(base + batches),
                           .batch_count = reinterpret_cast<int*>(base + places)};
  const gpu::Schedule schedule{plan.whole_tiles, plan.share, plan.take_turns,
                               plan.splits ? scratch.mailboxes() : nullptr};
  if (experts)
    planner.launch(kernels.choice, 2, {.block = routing_threads}, product, packed, kernels.method.shape.tokens);
  launch_packing(planner, kernels, product, packed, plan.pack_threads);
  planner.launch(kernels.choice, 0, {.grid = Dim3(plan.blocks), .block = Dim3(kernels.method.threads(kernels.format))},
                 product, packed, schedule);
}

}  // namespace kiln::ops
