#include "ops/attention/plan.hpp"

#include <algorithm>
#include <climits>

#include "formats/table.hpp"
#include "ops/attention/operands.hpp"
#include "ops/recorded.hpp"
#include "platform/text.hpp"
#include "target/features.hpp"
#include "target/gpus.hpp"

namespace kiln::ops {
namespace {

using gpu::attention::DirectLayout;
using gpu::attention::Form;
using gpu::attention::PortableLayout;
using gpu::attention::SlicedLayout;
using gpu::attention::SplitLayout;
using gpu::attention::TileLayout;
using text::cat;

constexpr std::array padded_sizes{64, 128, 256, 320, 576};
constexpr int largest_narrow = 256;  ///< up to here, a warp holds the sums of whole rows

/// Queries times the heads of a group. Up to here, reading the cache once for every 16 rows is cheaper than packing it.
constexpr int most_split_rows = 64;

int padded(int size) { return *std::ranges::lower_bound(padded_sizes, size); }

bool is_operand(Format format) { return format == Format::f16 || format == Format::bf16; }

bool has_direct_kernel(const AttentionKind& kind) {
  return is_operand(kind.key_format) && is_operand(kind.value_format);
}

/// A tile kernel reads packed tiles, so all formats that become f16 share it.
Format packed(Format format) { return format == Format::bf16 ? format : Format::f16; }

std::string formats_of(const AttentionKind& kind) {
  if (kind.key_format == kind.value_format) return std::string(name(kind.key_format));
  return cat(name(kind.key_format), " and ", name(kind.value_format));
}

const char* words_of(Form form) {
  return std::array{"", " with a mask", " with a mask and rope"}.at(static_cast<std::size_t>(form));
}

/// `function` is also the name of its file.
Candidate kernel(const char* function, const char* config, const AttentionKind& kind, const std::string& parameters,
                 std::vector<Feature> needs, int threads, int shared_bytes, int most_values = INT_MAX) {
  constexpr std::string_view space = "kiln::gpu::";
  return {.name = cat("attention_", function, " (", formats_of(kind), ", head size ", kind.size,
                      kind.shorter_values != 0 ? cat(" and ", kind.shorter_values) : "", ")"),
          .source = cat("#include \"attention/", function, ".cuh\"\n"),
          .entry = cat(space, "attention::", function, "<", space, "attention::", config, "<", space,
                       quant::info_of(kind.key_format).type, ", ", space, quant::info_of(kind.value_format).type, ", ",
                       kind.size, ", ", std::min(value_size(kind), most_values), parameters, ">>"),
          .needs = std::move(needs),
          .shared_bytes = shared_bytes,
          .threads = threads,
          .pdl = true};
}

class LadderBuilder {
 public:
  LadderBuilder(const Profile& profile, const AttentionKind& kind) : profile_(profile), kind_(kind) {
    // What the GPU has beyond Turing's tensor cores is used, and bf16 cannot do without it.
    const bool bfloat = kind.key_format == Format::bf16 || kind.value_format == Format::bf16;
    if (bfloat || has(Feature::mma_k16)) mma_needs_.push_back(Feature::mma_k16);
    if (has(Feature::cp_async)) mma_needs_.push_back(Feature::cp_async);
    any_mma_needs_ = target::has_volta_mma(profile) && !bfloat ? std::vector{Feature::f16_math} : mma_needs_;
  }

  void add_wgmma(int keys, int stages) {
    add_tiles(cat("wgmma_128x", keys), "tiles_wgmma", {kind_.size, value_size(kind_), 128, keys, stages},
              {Feature::wgmma, Feature::bulk_copy, Feature::setmaxnreg, Feature::mma_k16});
  }

  void add_mma(int keys) {
    add_tiles(cat("mma_64x", keys), "tiles_mma", {kind_.size, value_size(kind_), 64, keys, 0}, any_mma_needs_);
  }

  void add_direct(int warps) {
    const bool clusters = has(Feature::cluster) && has(Feature::bulk_copy);
    DirectLayout layout{kind_.size, value_size(kind_), warps, clusters, kind_.form};
    if (layout.blocks_per_sm() > 1) layout.apart_bytes = profile_.smpbo / 2 + 512;
    if (!layout.is_possible()) return;
    std::vector<Feature> needs = mma_needs_;
    if (clusters) needs.insert(needs.end(), {Feature::cluster, Feature::bulk_copy});
    Candidate direct = kernel("direct", "DirectConfig", kind_, cat(", ", warps, ", ", static_cast<int>(kind_.form)),
                              std::move(needs), layout.threads(), layout.bytes_apart());
    direct.name.insert(direct.name.find(' '), words_of(kind_.form));
    add({.name = cat("direct", words_of(kind_.form)), .kernels = {std::move(direct)}}, layout);
  }

  void add_split(int warps, bool deep) {
    const SplitLayout layout{kind_.size,
                             value_size(kind_),
                             warps,
                             deep,
                             static_cast<int>(row_bytes(kind_.key_format, kind_.size)),
                             static_cast<int>(row_bytes(kind_.value_format, value_size(kind_)))};
    const std::string name = cat("split_", warps, "_warps", deep ? "_deep" : "");
    Candidate split = kernel("split", "SplitConfig", kind_, cat(", ", warps, deep ? ", true" : ", false"),
                             any_mma_needs_, layout.threads(), layout.bytes());
    split.name.replace(0, split.name.find(' '), cat("attention_", name));
    add({.name = name, .kernels = {std::move(split)}, .unfit = why_never_fits(layout.bytes())}, layout);
  }

  /// With tiles of 64 keys it uses wgmma.
  void add_sliced(int rows, int keys, int stages, int warps) {
    const SlicedLayout layout{kind_.size, value_size(kind_), rows, keys, stages, warps};
    std::vector<Feature> needs = mma_needs_;
    if (keys == 64) needs.insert(needs.end(), {Feature::wgmma, Feature::bulk_copy});
    const AttentionKind any_formats{.size = kind_.size};
    add({.name = cat(keys == 64 ? "sliced_wgmma_" : "sliced_mma_", rows, "x", keys, stages > 1 ? "_deep" : ""),
         .kernels = {kernel("merge", "MergeConfig", any_formats, cat(", ", rows), {},
                            SlicedLayout::kMergeWarps * gpu::kWarpSize, 0),
                     kernel("sliced", "SlicedConfig", kind_, cat(", ", rows, ", ", keys, ", ", stages, ", ", warps),
                            std::move(needs), layout.threads(), layout.bytes())},
         .unfit = why_never_fits(layout.bytes())},
        layout);
  }

  void add_portable() {
    const PortableLayout layout{kind_.size, std::min(value_size(kind_), PortableLayout::kMostValues)};
    add({.name = "portable",
         .kernels = {kernel("portable", "PortableConfig", kind_, "", {}, layout.threads(), layout.bytes(),
                            layout.value_size)}},
        layout);
  }

  AttentionLadder take() {
    constexpr std::array queries{"one token's", "few", "many"};
    result_.ladder.subject = cat("attention on ", formats_of(kind_), " with heads of up to ", kind_.size);
    if (kind_.size <= largest_narrow)
      result_.ladder.subject += cat(" and ", queries[static_cast<int>(kind_.rows)], " queries", words_of(kind_.form));
    result_.ladder.problem = attention_problem(kind_.key_format, kind_.value_format, kind_.size, kind_.shorter_values);
    if (kind_.form != Form::any) result_.ladder.problem = form_problem(kind_);
    result_.ladder.key = kind_;
    return std::move(result_);
  }

 private:
  [[nodiscard]] bool has(Feature feature) const { return target::why_absent(feature, profile_).empty(); }

  /// A rung that this architecture never holds is no news, unlike one lost to a lowered limit.
  [[nodiscard]] std::string why_never_fits(int bytes) const {
    const auto* architecture = target::find_architecture(profile_.capability);
    if (architecture == nullptr || !(has(Feature::mma_k8) || target::has_volta_mma(profile_)) ||
        bytes <= std::max(architecture->smpbo_kib << 10, profile_.smpbo))
      return "";
    return cat("needs ", bytes, " bytes of shared memory a block, and the limit (smpbo) is ", profile_.smpbo);
  }

  void add(jit::Rung rung, const AttentionLayout& layout) {
    rung.specialised = kind_.shorter_values != 0 || kind_.form != Form::any;
    result_.ladder.rungs.push_back(std::move(rung));
    result_.layouts.push_back(layout);
  }

  void add_tiles(std::string rung, const char* function, const TileLayout& layout, std::vector<Feature> needs) {
    const std::string parameters = cat(", ", layout.rows, ", ", layout.keys, ", ", layout.stages);
    const AttentionKind operands{packed(kind_.key_format), packed(kind_.value_format), kind_.size, kind_.rows,
                                 kind_.shorter_values};
    add({.name = std::move(rung),
         .kernels = {kernel("prepare", "TileConfig", kind_, parameters, any_mma_needs_, gpu::attention::kPrepareThreads,
                            0),
                     kernel(function, "TileConfig", operands, parameters, std::move(needs), layout.threads(),
                            layout.bytes())},
         .unfit = kind_.rows != AttentionRows::many
                      ? cat("is for more than ", most_split_rows, " queries times heads of a group")
                      : ""},
        layout);
  }

  const Profile& profile_;
  AttentionKind kind_;
  std::vector<Feature> mma_needs_{Feature::mma_k8, Feature::f16_math};
  std::vector<Feature> any_mma_needs_;  ///< of the kernels that have a form for Volta, which takes it without mma_k8
  AttentionLadder result_;
};

}  // namespace

int value_size(const AttentionKind& kind) {
  if (kind.size > largest_narrow) return kind.size / largest_narrow * largest_narrow;
  return kind.shorter_values != 0 ? kind.shorter_values : kind.size;
}

bool takes_forms(const AttentionKind& kind) {
  return kind.rows == AttentionRows::of_one_token && kind.shorter_values == 0;
}

AttentionKind kind_of(const AttentionShape& shape) {
  AttentionKind kind{shape.key_format, value_format(shape), padded(std::max(shape.head_size, shape.value_size))};
  if (kind.size > largest_narrow) {  // one kernel serves any number of rows
    if (shape.value_size > value_size(kind)) kind.size = padded_sizes.back();
    return kind;
  }
  if (padded(shape.value_size) < kind.size) kind.shorter_values = padded(shape.value_size);
  const std::int64_t rows = shape.queries * (shape.heads / shape.kv_heads);
  if (rows <= most_split_rows) kind.rows = AttentionRows::few;
  if (rows <= DirectLayout::kRows && has_direct_kernel(kind)) kind.rows = AttentionRows::of_one_token;
  return kind;
}

AttentionLadder attention_ladder(const Profile& profile, const AttentionKind& kind) {
  const bool wide = kind.size > 128;  // its sums leave registers for half as many keys
  LadderBuilder ladder(profile, kind);
  if (kind.size > largest_narrow) {
    ladder.add_sliced(64, 64, 2, 8);
    ladder.add_sliced(64, 32, 2, 8);
    ladder.add_sliced(32, 32, 2, 8);
    ladder.add_sliced(32, 32, 1, 8);
    ladder.add_sliced(16, 32, 1, 4);
    ladder.add_portable();
    return ladder.take();
  }
  if (kind.form != Form::any) {
    ladder.add_direct(8);
  } else {
    ladder.add_wgmma(wide ? 64 : 128, 2);
    ladder.add_mma(wide ? 32 : 64);
    if (kind.rows == AttentionRows::of_one_token) ladder.add_direct(8);
    ladder.add_split(8, true);
    ladder.add_split(8, false);
    ladder.add_split(4, false);
    ladder.add_split(2, false);
    ladder.add_portable();
  }
  AttentionLadder own = ladder.take();
  if (kind.shorter_values == 0 && kind.form == Form::any) return own;
  AttentionLadder general = attention_ladder(profile, {kind.key_format, kind.value_format, kind.size, kind.rows});
  std::ranges::move(general.ladder.rungs, std::back_inserter(own.ladder.rungs));
  std::ranges::copy(general.layouts, std::back_inserter(own.layouts));
  return own;
}

std::vector<jit::Ladder> attention_ladders(const Profile& profile, Format key_format, Format value_format,
                                           int head_size, int shorter_values) {
  std::vector<jit::Ladder> ladders;
  for (const int size : padded_sizes) {
    // Which of the two wide kinds a head gets also depends on its values.
    const bool is_wide = size > largest_narrow;
    if (head_size > size || (head_size != 0 && (is_wide ? head_size <= largest_narrow : padded(head_size) != size)))
      continue;
    AttentionKind kind = kind_of(checked({.head_size = size,
                                          .value_size = std::min(size, largest_narrow),
                                          .key_format = key_format,
                                          .value_format = value_format}));
    if (is_wide) {
      ladders.push_back(attention_ladder(profile, kind).ladder);
      continue;
    }
    // In the order of a first run: a warm-up, a prompt, and then tokens.
    for (const AttentionRows rows : {AttentionRows::few, AttentionRows::many, AttentionRows::of_one_token}) {
      if (rows == AttentionRows::of_one_token && !has_direct_kernel(kind)) continue;
      kind.rows = rows;
      kind.shorter_values =
          shorter_values > 0 && shorter_values < size && padded(shorter_values) < size ? padded(shorter_values) : 0;
      ladders.push_back(attention_ladder(profile, kind).ladder);
    }
  }
  return ladders;
}

jit::Problem attention_problem(Format key_format, Format value_format, int head_size, int shorter_values) {
  jit::Problem problem{"attention",
                       {{"kv_format", static_cast<int>(key_format)},
                        {"value_format", static_cast<int>(value_format)},
                        {"head_size", head_size}}};
  if (shorter_values != 0) problem.values["value_size"] = shorter_values;
  return problem;
}

jit::Problem form_problem(const AttentionKind& kind) {
  jit::Problem problem = attention_problem(kind.key_format, kind.value_format, kind.size);
  problem.operation = "masked_attention";
  problem.values["form"] = static_cast<int>(kind.form);
  return problem;
}

jit::Ladder form_ladder(const jit::Problem& problem, const Profile& profile) {
  const auto format = [&](const char* name) { return static_cast<Format>(recorded_value(problem, name)); };
  AttentionKind kind = kind_of(checked({.queries = 1,
                                        .head_size = static_cast<int>(recorded_value(problem, "head_size")),
                                        .key_format = format("kv_format"),
                                        .value_format = format("value_format")}));
  if (takes_forms(kind))
    kind.form = static_cast<Form>(recorded_value(problem, "form", 0, static_cast<int>(Form::roped)));
  return attention_ladder(profile, kind).ladder;
}

}  // namespace kiln::ops
