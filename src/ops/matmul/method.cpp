#include "ops/matmul/method.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "jit/builtin_kernel.hpp"
#include "matmul/arguments.cuh"
#include "platform/text.hpp"

namespace kiln::ops {
namespace {

using text::cat;
using Family = Method::Family;
using gpu::Encoding;

struct MathInfo {
  std::string_view name, type, header, activations;
  Encoding encoding;
  Precision precision;
};

/// In the order of Method::Math.
constexpr std::array<MathInfo, 9> maths{{
    {"f32", "FloatMath", "matmul/math_float.cuh", "Floats", Encoding::floats, Precision::f16},
    {"dp4a", "Dp4aMath", "matmul/math_dp4a.cuh", "SignedBytes", Encoding::bytes, Precision::int8},
    {"mma_f16", "HalfMath", "matmul/math_half.cuh", "Halves", Encoding::halves, Precision::f16},
    {"mma_f16_k8", "HalfMath", "matmul/math_half.cuh", "Halves", Encoding::halves, Precision::f16},
    {"mma_int8", "Int8Math", "matmul/math_int8.cuh", "SignedBytes", Encoding::bytes, Precision::int8},
    {"mma_int8_k16", "Int8Math", "matmul/math_int8.cuh", "SignedBytes", Encoding::bytes, Precision::int8},
    {"mma_fp4", "Fp4Math", "matmul/math_fp4.cuh", "Nibbles", Encoding::nibbles, Precision::fp4},
    {"fp4_stand_in", "Fp4Math", "matmul/math_fp4.cuh", "Nibbles", Encoding::nibbles, Precision::fp4},
    {"mma_int16", "FixedMath", "matmul/math_fixed.cuh", "", Encoding::halves, Precision::f16},
}};

const MathInfo& math_of(const Method& method) { return maths.at(static_cast<std::size_t>(method.math)); }

std::vector<Feature> needs_of(const Method& method) {
  using enum Feature;
  if (method.family == Family::warpgroup) return {wgmma, setmaxnreg, bulk_copy, mma_k16, f16_math};
  std::vector<Feature> needs;
  switch (method.math) {
    case Method::Math::f32:
      break;
    case Method::Math::dp4a:
      needs = {dp4a};
      break;
    case Method::Math::f16_turing:
    case Method::Math::int8_turing:
      needs = {mma_k8, f16_math};
      break;
    case Method::Math::f16:
    case Method::Math::int8:
      needs = {mma_k16, cp_async, f16_math};
      break;
    case Method::Math::fixed:
      needs = {mma_k16, dp4a, f16_math};
      break;
    case Method::Math::fp4:
      needs = {block_scaled_mma, cp_async};
      break;
    case Method::Math::fp4_stand_in:
      needs = {cp_async};
      break;
  }
  if (method.family == Family::vector) needs.insert(needs.begin(), bulk_copy);
  if (method.family == Family::ring_stream) needs.insert(needs.begin(), {bulk_copy, cluster});
  return needs;
}

std::string shape_text(const gpu::TileShape& s) {
  return cat("  static constexpr TileShape kShape{", s.tokens, ", ", s.warps, ", ", s.row_tiles, ", ", s.x_stages, ", ",
             s.w_stages, ", ", s.x_chunks, "};\n");
}

Candidate product_kernel(const Method& method, const quant::FormatInfo& format) {
  const MathInfo& math = math_of(method);
  const std::string name = cat(method.name(), ".", format.name);
  const auto math_type = [&](int tiles) {
    return cat(math.type, "<", format.type, ", ", tiles, ", ", method.shape.tokens, ">");
  };
  switch (method.family) {
    case Family::vector:
      return jit::builtin_kernel(name, {format.header, "matmul/vector.cuh"}, cat("vector_matmul<", format.type, ">"));
    case Family::ring_stream:
    case Family::stream: {
      const bool ring = method.family == Family::ring_stream;
      const char* direct = method.math == Method::Math::f32 ? "Prefetch<" : "ReadAhead<";
      const char* feed = ring ? "WarpRing<" : direct;
      std::string type = math_type(1);
      if (method.in_halves()) type = cat("StreamHalfMath<", format.type, ">");

      return jit::builtin_kernel(
          name,
          {format.header, math.header, ring ? "matmul/warp_ring.cuh" : "matmul/read_ahead.cuh", "matmul/stream.cuh"},
          cat("stream_matmul<", type, ", ", feed, format.type, ">>"));
    }
    case Family::warpgroup:
      return jit::builtin_kernel(name, {format.header, "matmul/warpgroup.cuh"}, "warpgroup_matmul<Config>",
                                 cat("struct Config {\n  using Format = ", format.type, ";\n", shape_text(method.shape),
                                     "  static constexpr int kGroupSteps = ", method.group_steps, ";\n};\n"));
    case Family::tiled:
      return jit::builtin_kernel(
          name, {format.header, math.header, "matmul/tiled.cuh"}, "tiled_matmul<Config>",
          cat("struct Config {\n  using Math = ", math_type(method.shape.row_tiles), ";\n", shape_text(method.shape),
              "  static constexpr int kBlocksPerSm = ", method.blocks_per_sm, ";\n};\n"));
    case Family::library:
      return jit::builtin_kernel(name, {format.header, "matmul/library.cuh"},
                                 cat("expand_weights<", format.type, method.in_halves() ? ", true>" : ", false>"));
    case Family::plain:
      break;
  }
  return jit::builtin_kernel(name, {format.header, "matmul/plain.cuh"}, cat("plain_matmul<", format.type, ">"));
}

Candidate pack_kernel(const Method& method, const quant::FormatInfo& format) {
  const int piece = format.strip.piece;
  std::string image = cat("PieceImage<", math_of(method).activations, "<", piece, ">>");
  if (method.family == Family::warpgroup) image = cat("SwizzledImage<", piece, ">");
  if (method.family == Family::library) image = cat("PlainImage<", piece, method.in_halves() ? ", true>" : ", false>");
  Candidate pack = jit::builtin_kernel(cat("pack.", image),
                                       {method.family == Family::library ? "matmul/library.cuh" : "matmul/pack.cuh"},
                                       cat("pack_activations<", image, ">"));
  // For the conversions and comparisons that came with that mma.
  if (method.family != Family::library && std::ranges::count(needs_of(method), Feature::mma_k16) > 0)
    pack.needs = {Feature::mma_k16};
  pack.shared_bytes = gpu::kPackSharedBytes;
  return pack;
}

}  // namespace

Rounding Method::rounding() const {
  if (math == Math::f32) return Rounding::none;
  const Precision precision = math_of(*this).precision;
  return precision == Precision::f16 ? Rounding::f16 : precision == Precision::int8 ? Rounding::int8 : Rounding::any;
}

int Method::token_bytes(const quant::FormatInfo& format) const {
  if (family == Family::warpgroup || family == Family::library) return format.strip.span() * (in_halves() ? 2 : 4);
  return gpu::activation_bytes(math_of(*this).encoding, format.strip.piece);
}

int Method::shared_bytes(const quant::FormatInfo& format) const {
  if (family == Family::warpgroup) return gpu::WarpgroupLayout{shape, format.strip}.bytes();
  if (family == Family::tiled) return gpu::TiledLayout{shape, token_bytes(format)}.bytes();
  return stream_bytes;
}

int Method::threads(const quant::FormatInfo& format) const {
  if (family == Family::warpgroup) return gpu::WarpgroupLayout{shape, format.strip}.threads();
  return gpu::kWarpSize * (streams() ? gpu::StreamGeometry::kWarps : shape.warps);
}

std::string Method::name() const {
  const std::string tile = cat(16 * shape.panel_tiles(), "x", shape.tokens);
  switch (family) {
    case Family::vector:
      return cat("vector.bulk.", math_of(*this).name);
    case Family::ring_stream:
      return cat("stream.bulk.", math_of(*this).name);
    case Family::stream:
      return cat("stream.", math_of(*this).name);
    case Family::warpgroup:
      return cat("wgmma.", tile);
    case Family::tiled:
      return cat("tiled.", math_of(*this).name, ".", tile);
    case Family::library:
      return in_halves() ? "cublas.f16" : "cublas.f32";
    case Family::plain:
      break;
  }
  return "portable";
}

jit::Rung rung_of(const Method& method, const quant::FormatInfo& format, bool experts) {
  const bool library = method.family == Family::library;
  Candidate product = product_kernel(method, format);
  if (!library) product.needs = needs_of(method);
  product.shared_bytes = method.shared_bytes(format);
  product.threads = method.threads(format);
  // Its many scales and offsets leave the largest int8 tile short of registers, and at this level fewer are spilled.
  if (format.name == "q2_k" && method.math == Method::Math::int8 && method.shape.tokens == 64) {
    product.options.emplace_back("--ptxas-options=--register-usage-level=8");
  }
  jit::Rung rung{
      .name = method.name(), .precision = math_of(method).precision, .kernels = {product}, .uses_cublas = library};
  if (method.streams() || method.family == Family::plain) return rung;

  rung.kernels.push_back(pack_kernel(method, format));
  if (library) {
    rung.kernels.push_back(jit::builtin_kernel("finish_slice", {"matmul/library.cuh"},
                                               cat("finish_slice<", method.in_halves() ? "true>" : "false>")));
  } else if (experts) {
    rung.kernels.push_back(jit::builtin_kernel("route", {"matmul/route.cuh"}, "route_slots"));
    rung.kernels.back().shared_bytes = sizeof(gpu::RouteLayout);
  }
  return rung;
}

}  // namespace kiln::ops
