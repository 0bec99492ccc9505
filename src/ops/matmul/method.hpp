#pragma once

#include <compare>
#include <string>
#include <tuple>

#include "formats/table.hpp"
#include "jit/ladder.hpp"
#include "kiln/matmul.hpp"
#include "matmul/layouts.cuh"
#include "ops/map/emitter.hpp"
#include "ops/matmul/rounding.hpp"

namespace kiln::ops {

/// The kinds of product that have a ladder each. Without an epilogue there are few, so warming up covers them all.
struct Bucket {
  /// The tokens that a block takes. The last is as many as the one before, on twice the rows.
  enum class Size { one, few, tile16, tile32, tile64, tile128, large };

  Format format = Format::f32;
  Size size = Size::one;
  bool experts = false;
  bool too_wide_for_f16 = false;
  Rounding rounding = Rounding::any;
  bool strided = false;  ///< the matrix is a view in the file's layout, not repacked weights
  Expression epilogue{};
  bool narrow = false;  ///< few rows of floats, with no gate, experts or heads

  [[nodiscard]] int tokens() const;
  auto operator<=>(const Bucket&) const = default;
};

/// One configuration of one family's kernels.
struct Method {
  enum class Family {
    vector,
    ring_stream,
    stream,
    warpgroup,
    tiled,
    library,
    plain,
    strided_tiles,
    strided_dots,
    narrow
  };
  /// The `turing` ones do without the instructions that came with Ampere.
  enum class Math {
    f32,
    dp4a,
    f16,
    f16_turing,
    int8,
    int8_turing,
    fp4,
    fp4_stand_in,
    fixed,
    fixed_turing,
    fixed_dp4a,
    f16_volta
  };
  /// How a streaming warp gets its weights: by loads, through a ring that cp.async fills, or through one of bulk
  /// copies.
  enum class Feed { loads, copies, bulk };

  Family family = Family::plain;
  Math math = Math::f32;
  gpu::TileShape shape{};  ///< a stream kernel and a strided one have only its tokens
  int blocks_per_sm = 1;
  int stream_bytes = 0;  ///< the shared memory that a stream kernel may divide up
  int group_steps = 0;
  Feed feed = Feed::loads;
  int codebook_copies = 1;  ///< in shared memory

  /// Methods of one kind can share a launch, whatever their formats.
  using Kind = std::tuple<Family, Math, Feed>;
  [[nodiscard]] Kind kind() const { return {family, math, feed}; }

  [[nodiscard]] bool streams() const { return family <= Family::stream; }
  [[nodiscard]] bool in_halves() const {
    return math == Math::f16 || math == Math::f16_turing || math == Math::f16_volta;
  }
  [[nodiscard]] Rounding rounding() const;

  [[nodiscard]] int codebook_bytes(const quant::FormatInfo& format) const {
    return codebook_copies * format.codebook_bytes;
  }

  /// The format's type for a kernel that has any codebook at that byte of its shared memory.
  [[nodiscard]] std::string staged_type(const quant::FormatInfo& format, int at = 0) const;

  // Its family answers these.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] int token_bytes(const quant::FormatInfo& format) const;
  [[nodiscard]] int shared_bytes(const quant::FormatInfo& format) const;
  [[nodiscard]] int threads(const quant::FormatInfo& format) const;
};

/// What follows from a method's arithmetic alone.
struct MathInfo {
  std::string_view name, type, header, activations;
  gpu::Encoding encoding;
  Precision precision;
};

[[nodiscard]] const MathInfo& math_of(const Method& method);
[[nodiscard]] std::vector<Feature> needs_of(Method::Math math, Method::Feed feed = Method::Feed::loads);

struct FeedInfo {
  std::string_view prefix;  ///< in a rung's name
  std::string_view type, header;
};

[[nodiscard]] const FeedInfo& feed_of(const Method& method);

/// With an epilogue, the rung is a specialised one.
[[nodiscard]] jit::Rung rung_of(const Method& method, const quant::FormatInfo& format, bool experts,
                                const Expression& epilogue = {});

}  // namespace kiln::ops
