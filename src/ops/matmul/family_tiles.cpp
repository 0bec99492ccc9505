// The families for many tokens, in which a block takes a tile of rows by tokens.
#include <algorithm>

#include "ops/matmul/group.hpp"
#include "ops/matmul/packing.hpp"
#include "ops/matmul/tile_launch.hpp"
#include "ops/matmul/tuning.hpp"

namespace kiln::ops {
namespace {

using text::cat;
using Math = Method::Math;

std::string shape_text(const gpu::TileShape& s) {
  return cat("  static constexpr TileShape kShape{", s.tokens, ", ", s.warps, ", ", s.row_tiles, ", ", s.x_stages, ", ",
             s.w_stages, ", ", s.x_chunks, "};\n");
}

std::string tile_name(const Method& method) { return cat(16 * method.shape.panel_tiles(), "x", method.shape.tokens); }

/// The product, the passes that pack x without and with a norm, and, with experts, the one that sorts the slots.
std::vector<Candidate> with_passes(Candidate product, const std::string& image, bool experts) {
  std::vector kernels{std::move(product)};
  for (const bool normed : {false, true}) {
    kernels.push_back(pack_kernel("matmul/pack.cuh", image, normed));
    // For the conversions and comparisons that came with that mma.
    if (std::ranges::count(kernels[0].needs, Feature::mma_k16) > 0) kernels.back().needs = {Feature::mma_k16};
  }
  if (experts) {
    kernels.push_back(jit::builtin_kernel("route", {"matmul/route.cuh"}, "route_slots"));
    kernels.back().shared_bytes = sizeof(gpu::RouteLayout);
  }
  return kernels;
}

Candidate warpgroup_kernel(std::span<const GroupShape> formats) {
  using enum Feature;
  std::string configs;
  std::vector<std::string> names;
  for (const auto& [method, format, extent] : formats) {
    names.push_back(cat("Config", names.size()));
    configs += cat("#include \"", format->header, "\"\nstruct ", names.back(),
                   " {\n  using Format = ", method.staged_type(*format), ";\n", shape_text(method.shape),
                   "  static constexpr int kGroupSteps = ", method.group_steps, ";\n};\n");
  }
  Candidate kernel = jit::builtin_kernel({}, {"quant/staged.cuh", "matmul/warpgroup.cuh"},
                                         cat("warpgroup_matmul<", text::join(names, ", "), ">"), configs);
  kernel.needs = {wgmma, setmaxnreg, bulk_copy, mma_k16, f16_math};
  for (const auto& [method, format, extent] : formats) {
    kernel.shared_bytes = std::max(kernel.shared_bytes, method.shared_bytes(*format));
    kernel.threads = method.threads(*format);
  }
  return kernel;
}

class Tiling : public GroupFamily {
 public:
  [[nodiscard]] std::int64_t most_slots(const MatmulKernels& kernels, const MatmulProblem& problem) const override {
    return most_packed_slots(kernels, problem);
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
        format.strip.high_bits > 0 || format.has_digits || format.is_float() || format.coding == gpu::Coding::codebook;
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
    return with_passes(warpgroup_kernel(std::array{GroupShape{method, &format, {}}}),
                       cat("SwizzledImage<", format.strip.piece, ">"), experts);
  }

  void launch_group(Planner& planner, const Group& group) const override {
    for (const Group& alike : group.by_pieces()) {
      std::vector<TileLaunch> launches;
      if (const std::optional<TileLaunch> mixed = mixed_launch(planner, alike)) {
        launches.push_back(*mixed);
      } else {
        for (const Group& run : alike.by_kernels()) launches.push_back(general_launch(run, planner.share()));
      }
      launch_tiles(planner, launches);
    }
  }

  [[nodiscard]] bool mixes_formats() const override { return true; }
  [[nodiscard]] Candidate mixed_kernel(std::span<const GroupShape> formats, Sharing /*sharing*/) const override {
    return warpgroup_kernel(formats);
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

 private:
  static std::optional<TileLaunch> mixed_launch(Planner& planner, const Group& group) {
    if (!group.is_mixed() || group.product().slots > tuning::most_mixed_tokens) return std::nullopt;
    const MatmulKernels& kernels = group.kernels();
    const auto plan = plan_one_tile_each(kernels.method, kernels.format, joint_extent(group), planner.share());
    const jit::Choice* choice = plan ? group.mixed_kernel(planner) : nullptr;
    return choice != nullptr ? std::optional(TileLaunch{*choice, group, *plan}) : std::nullopt;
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

  /// Its kernel has no registers to spare for more than one product.
  void launch_group(Planner& planner, const Group& group) const override {
    for (const Group& alike : group.by_pieces()) {
      std::vector<TileLaunch> launches;
      launches.reserve(alike.size());
      for (std::size_t i = 0; i < alike.size(); ++i)
        launches.push_back(general_launch({alike.kernels(i), alike.product(i)}, planner.share()));
      launch_tiles(planner, launches);
    }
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
  launch_tiles(planner, std::array{TileLaunch{kernels.choice, {kernels, product}, plan}});
}

}  // namespace kiln::ops
