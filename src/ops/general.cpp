#include "ops/general.hpp"

#include <algorithm>
#include <array>

#include "formats/table.hpp"
#include "jit/builtin_kernel.hpp"
#include "jit/engine.hpp"
#include "jit/lazy.hpp"
#include "ops/matmul/method.hpp"
#include "platform/text.hpp"

namespace kiln::ops {
namespace {

using text::cat;

struct Entry {
  const char* name;
  const char* header;
  const char* function;
};

// In the order of LayerKernel. The steps of a chain are added to its function.
constexpr Entry kEntries[] = {
    {"general element-wise steps", "map/interpreter", "elementwise<Access::any>"},
    {"copy", "map/interpreter", "elementwise<Access::wide>"},
    {"add", "map/interpreter", nullptr},
    {"multiply", "map/interpreter", nullptr},
    {"scale", "map/interpreter", nullptr},
    {"GELU", "map/interpreter", nullptr},
    {"bias and GELU", "map/interpreter", nullptr},
    {"SwiGLU", "map/interpreter", nullptr},
    {"GeGLU", "map/interpreter", nullptr},
    {"clamped SwiGLU", "map/interpreter", nullptr},
    {"soft cap", "map/interpreter", nullptr},
    {"general norm", "reduce/norm", "normalize<Access::any, true>"},
    {"norm", "reduce/norm", "normalize<Access::f32, false>"},
    {"norm with residual and bias", "reduce/norm", "normalize<Access::f32, true>"},
    {"general softmax", "reduce/softmax", "softmax<Access::any>"},
    {"softmax", "reduce/softmax", "softmax<Access::f32>"},
    {"softmax of long rows", "reduce/softmax", "long_softmax<Access::f32>"},
    {"general rope", "rope/rope", "rope<Access::any>"},
    {"rope", "rope/rope", "rope<Access::f32>"},
    {"general sum of experts", "experts/combine", "combine_experts<Access::any>"},
    {"sum of experts", "experts/combine", "combine_experts<Access::f32>"},
    {"choice of experts", "experts/routing", "select_experts"},
    {"sums of rows", "reduce/sum", "sum_rows<Access::any>"},
};
constexpr int kLayerKernels = std::size(kEntries);
static_assert(kLayerKernels == static_cast<int>(LayerKernel::sum_rows) + 1);

struct Chain {
  LayerKernel kernel;
  std::size_t length;
  std::array<Op, 3> steps;
};

// The element-wise chains that models use. The general kernel interprets any other.
constexpr Chain kChains[] = {
    {LayerKernel::add, 1, {Op::add}},
    {LayerKernel::multiply, 1, {Op::multiply}},
    {LayerKernel::scale, 1, {Op::scale}},
    {LayerKernel::gelu, 1, {Op::gelu}},
    {LayerKernel::bias_gelu, 2, {Op::add, Op::gelu}},
    {LayerKernel::swiglu, 2, {Op::silu, Op::multiply}},
    {LayerKernel::geglu, 2, {Op::gelu, Op::multiply}},
    {LayerKernel::swiglu_oai, 1, {Op::swiglu_oai}},
    {LayerKernel::soft_cap, 3, {Op::scale, Op::tanh, Op::scale}},
};

constexpr const char* kNames = "using namespace kiln::gpu::view;\n";

jit::Ladder only_rung(const std::string& name, Candidate kernel, jit::Problem problem) {
  return {.subject = name, .rungs = {{.name = name, .kernels = {std::move(kernel)}}}, .problem = std::move(problem)};
}

std::string function_of(const Chain& chain) {
  std::string function = "elementwise<Access::f32";
  for (std::size_t i = 0; i < chain.length; ++i) function += cat(", Op(", static_cast<int>(chain.steps[i]), ")");
  return function + ">";
}

jit::Ladder ladder_of(LayerKernel which) {
  const Entry& entry = kEntries[static_cast<int>(which)];
  const std::string function =
      entry.function != nullptr ? entry.function : function_of(*std::ranges::find(kChains, which, &Chain::kernel));
  return only_rung(entry.name, jit::builtin_kernel({}, {cat(entry.header, ".cuh")}, function, kNames), {"layers", {}});
}

jit::Ladder ladder_of(Format format, BlockKernel which) {
  if (which == BlockKernel::decode_weights) return weight_rows_ladder(format);
  const bool decodes = which == BlockKernel::decode;
  return only_rung(cat(decodes ? "decoding " : "quantising to ", name(format)),
                   decodes ? format_kernel("rows/decode.cuh", "decode_blocks", format)
                           : format_kernel("rows/quantize.cuh", "quantize_blocks", format),
                   view_problem(format));
}

/// What a device has selected so far.
struct Selected {
  explicit Selected(jit::Engine& owner) : engine(owner) {}
  static Selected& of(const Device& device) { return jit::Engine::of(device)->extension<Selected>(); }

  jit::Engine& engine;
  jit::LazyMap<LayerKernel, jit::Choice> layers;
  jit::LazyMap<std::pair<Format, BlockKernel>, jit::Choice> blocks;
  jit::LazyMap<std::pair<Format, StridedKernel>, jit::Choice> products;
};

}  // namespace

std::optional<LayerKernel> fused_kernel(const std::vector<Step>& steps) {
  for (const Chain& chain : kChains) {
    if (std::ranges::equal(steps, std::span(chain.steps).first(chain.length), {}, &Step::op)) return chain.kernel;
  }
  return std::nullopt;
}

bool can_quantize(Format format) {
  constexpr std::array known{Format::q4_0, Format::q4_1, Format::q5_0, Format::q5_1, Format::q8_0, Format::iq4_nl};
  return std::ranges::find(known, format) != known.end();
}

Candidate format_kernel(std::string_view header, std::string_view function, Format format, std::string_view further) {
  const quant::FormatInfo& info = quant::info_of(format);
  return jit::builtin_kernel({}, {info.header, header}, cat(function, "<", info.type, further, ">"), kNames);
}

jit::Problem view_problem(Format format) { return {"views", {{"format", static_cast<int>(format)}}}; }

std::vector<jit::Ladder> layer_ladders() {
  std::vector<jit::Ladder> ladders(kLayerKernels);
  for (int i = 0; i < kLayerKernels; ++i) ladders[i] = ladder_of(static_cast<LayerKernel>(i));
  return ladders;
}

std::vector<jit::Ladder> view_ladders(Format format) {
  std::vector<jit::Ladder> ladders(kStridedKernels);
  for (int i = 0; i < kStridedKernels; ++i) ladders[i] = strided_ladder(format, static_cast<StridedKernel>(i));
  if (kiln::block_length(format) > 1) ladders.push_back(ladder_of(format, BlockKernel::decode));
  if (can_quantize(format)) ladders.push_back(ladder_of(format, BlockKernel::quantize));
  return ladders;
}

jit::Ladder weight_rows_ladder(Format format) {
  return only_rung(cat("rows of ", name(format), " weights"), format_kernel("rows/decode.cuh", "decode_strips", format),
                   {"weight_rows", {{"format", static_cast<int>(format)}}});
}

std::vector<jit::Ladder> table_ladders(Format format) {
  std::vector<jit::Ladder> ladders{weight_rows_ladder(format)};
  if (kiln::block_length(format) > 1) ladders.push_back(ladder_of(format, BlockKernel::decode));
  return ladders;
}

const Kernel& layer_kernel(const Device& device, LayerKernel which) {
  Selected& selected = Selected::of(device);
  return selected.layers.get(which, [&] { return selected.engine.select(ladder_of(which)); }).kernels.front();
}

const Kernel& block_kernel(const Device& device, Format format, BlockKernel which) {
  Selected& selected = Selected::of(device);
  const auto select = [&] { return selected.engine.select(ladder_of(format, which)); };
  return selected.blocks.get({format, which}, select).kernels.front();
}

const jit::Choice& strided_kernel(const Device& device, Format format, StridedKernel top) {
  Selected& selected = Selected::of(device);
  return selected.products.get({format, top}, [&] { return selected.engine.select(strided_ladder(format, top)); });
}

}  // namespace kiln::ops
