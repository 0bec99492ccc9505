#include "ops/matmul/method.hpp"

#include <algorithm>
#include <array>

#include "ops/matmul/family.hpp"

namespace kiln::ops {
namespace {

using gpu::Encoding;

/// In the order of Method::Math.
constexpr std::array<MathInfo, 12> maths{{
    {"f32", "FloatMath", "matmul/math_float.cuh", "Floats", Encoding::floats, Precision::f16},
    {"dp4a", "Dp4aMath", "matmul/math_dp4a.cuh", "SignedBytes", Encoding::bytes, Precision::int8},
    {"mma_f16", "HalfMath", "matmul/math_half.cuh", "Halves", Encoding::halves, Precision::f16},
    {"mma_f16_k8", "HalfMath", "matmul/math_half.cuh", "Halves", Encoding::halves, Precision::f16},
    {"mma_int8", "Int8Math", "matmul/math_int8.cuh", "SignedBytes", Encoding::bytes, Precision::int8},
    {"mma_int8_k16", "Int8Math", "matmul/math_int8.cuh", "SignedBytes", Encoding::bytes, Precision::int8},
    {"mma_fp4", "Fp4Math", "matmul/math_fp4.cuh", "Nibbles", Encoding::nibbles, Precision::fp4},
    {"fp4_stand_in", "Fp4Math", "matmul/math_fp4.cuh", "Nibbles", Encoding::nibbles, Precision::fp4},
    {"mma_int16", "FixedMath", "matmul/math_fixed.cuh", "", Encoding::halves, Precision::f16},
    {"mma_int16_k16", "FixedMath", "matmul/math_fixed.cuh", "", Encoding::halves, Precision::f16},
    {"dp4a_int16", "FixedMath", "matmul/math_fixed.cuh", "", Encoding::halves, Precision::f16},
    {"mma_f16_k4", "VoltaMath", "matmul/math_volta.cuh", "TwistedHalves", Encoding::halves, Precision::f16},
}};

/// In the order of Method::Feed.
constexpr std::array<FeedInfo, 3> feeds{{
    {"", "ReadAhead", "matmul/read_ahead.cuh"},
    {"ring.", "CopyRing", "matmul/copy_ring.cuh"},
    {"bulk.", "WarpRing", "matmul/warp_ring.cuh"},
}};

std::vector<Feature> needs_of_math(Method::Math math) {
  using enum Feature;
  switch (math) {
    case Method::Math::f32:
      break;
    case Method::Math::dp4a:
    case Method::Math::fixed_dp4a:
      return {dp4a};
    case Method::Math::f16_turing:
    case Method::Math::int8_turing:
      return {mma_k8, f16_math};
    case Method::Math::f16_volta:
      return {f16_math};
    case Method::Math::f16:
    case Method::Math::int8:
      return {mma_k16, cp_async, f16_math};
    case Method::Math::fixed:
      return {mma_k16, mma_k8, dp4a, f16_math};
    case Method::Math::fixed_turing:
      return {mma_k8, dp4a, f16_math};
    case Method::Math::fp4:
      return {block_scaled_mma, cp_async};
    case Method::Math::fp4_stand_in:
      return {cp_async};
  }
  return {};
}

}  // namespace

int Bucket::tokens() const {
  constexpr std::array counts{1, gpu::StreamGeometry::kMostTokens, 16, 32, 64, 128, 128};
  return counts.at(static_cast<std::size_t>(size));
}

const MathInfo& math_of(const Method& method) { return maths.at(static_cast<std::size_t>(method.math)); }

const FeedInfo& feed_of(const Method& method) { return feeds.at(static_cast<std::size_t>(method.feed)); }

std::vector<Feature> needs_of(Method::Math math, Method::Feed feed) {
  std::vector<Feature> needs = needs_of_math(math);
  if (feed == Method::Feed::loads) return needs;
  const Feature for_feed = feed == Method::Feed::bulk ? Feature::bulk_copy : Feature::cp_async;
  if (std::ranges::count(needs, for_feed) == 0) needs.insert(needs.begin(), for_feed);
  return needs;
}

Rounding Method::rounding() const {
  if (math == Math::f32) return Rounding::none;
  const Precision precision = math_of(*this).precision;
  return precision == Precision::f16 ? Rounding::f16 : precision == Precision::int8 ? Rounding::int8 : Rounding::any;
}

std::string Method::staged_type(const quant::FormatInfo& format, int at) const {
  if (format.coding != gpu::Coding::codebook || format.codebook_bytes == 0) return std::string(format.type);
  return text::cat("Staged<", format.type, ", ", codebook_copies, ", ", at, ">");
}

std::string Method::name() const { return family_of(family).name(*this); }
int Method::token_bytes(const quant::FormatInfo& format) const { return family_of(family).token_bytes(*this, format); }
int Method::shared_bytes(const quant::FormatInfo& format) const {
  return family_of(family).shared_bytes(*this, format);
}
int Method::threads(const quant::FormatInfo& format) const { return family_of(family).threads(*this, format); }

const Family& family_of(Method::Family family) {
  // In the order of Method::Family.
  constexpr std::array families{vector_family,       ring_stream_family, stream_family, warpgroup_family,
                                tiled_family,        library_family,     plain_family,  strided_tiles_family,
                                strided_dots_family, narrow_family};
  return families.at(static_cast<std::size_t>(family))();
}

jit::Rung rung_of(const Method& method, const quant::FormatInfo& format, bool experts, const Expression& epilogue) {
  const Family& family = family_of(method.family);
  jit::Rung rung{.name = method.name(),
                 .precision = math_of(method).precision,
                 .kernels = family.kernels(method, format, experts),
                 .uses_cublas = method.family == Method::Family::library};
  Candidate& product = rung.kernels.front();
  product.name = text::cat(rung.name, ".", format.name);
  product.shared_bytes = method.shared_bytes(format);
  product.threads = method.threads(format);
  if (epilogue.functions.empty()) return rung;

  rung.kernels.at(family.writing_kernel())
      .source.insert(0, text::cat("#define KILN_EPILOGUE ", epilogue.source(), '\n'));
  rung.name += text::cat(" with ", epilogue.description());
  rung.specialised = true;
  return rung;
}

}  // namespace kiln::ops
