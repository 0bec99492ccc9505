#include "ops/rows/conversion.hpp"

#include <algorithm>
#include <array>

#include "matmul/strided_arguments.cuh"
#include "ops/general.hpp"
#include "platform/text.hpp"

namespace kiln::ops {
namespace {

using text::cat;
using Kind = ConversionKey::Kind;

bool can_quantize(Format format) { return std::ranges::count(quantizable_formats, format) > 0; }

jit::Problem conversion_problem(Format format) { return {"conversions", {{"format", static_cast<int>(format)}}}; }

}  // namespace

jit::Ladder ConversionKey::ladder(const Profile& /*profile*/) const {
  if (kind == Kind::decode_repacked) {
    return only_rung(cat("rows of ", name(format), " weights"),
                     format_kernel("rows/decode.cuh", "decode_strips", format), table_problem(format));
  }
  const bool decodes = kind == Kind::decode;
  return only_rung(cat(decodes ? "decoding " : "quantising to ", name(format)),
                   decodes ? format_kernel("rows/decode.cuh", "decode_blocks", format)
                           : format_kernel("rows/quantize.cuh", "quantize_blocks", format),
                   conversion_problem(format));
}

std::vector<jit::Ladder> conversion_ladders(Format format) {
  std::vector<jit::Ladder> ladders;
  if (is_quantized({.type = format})) ladders.push_back(ConversionKey{format, Kind::decode}.ladder());
  if (can_quantize(format)) ladders.push_back(ConversionKey{format, Kind::quantize}.ladder());
  return ladders;
}

std::vector<jit::Ladder> table_ladders(Format format) {
  std::vector ladders{ConversionKey{format, Kind::decode_repacked}.ladder()};
  if (is_quantized({.type = format})) ladders.push_back(ConversionKey{format, Kind::decode}.ladder());
  return ladders;
}

jit::Problem table_problem(Format format) { return {"weight_rows", {{"format", static_cast<int>(format)}}}; }

std::vector<jit::Problem> conversion_problems(const Tensor& to, const Tensor& from) {
  const Tensor& blocks = is_quantized(to) ? to : from;
  if ((to.type == from.type && !is(to, Format::f8_e4m3)) || !is_quantized(blocks)) return {general_problem()};
  return {conversion_problem(std::get<Format>(blocks.type))};
}

void check_conversion(const Check& check, const Tensor& to, const Tensor& from) {
  const auto is_plain = [&](const Tensor& t) { return is_float(t) || is(t, Integer::i32); };
  const bool possible = to.type == from.type || (is_plain(to) && is_plain(from)) ||
                        (is_float(to) && is_quantized(from)) ||
                        (is_float(from) && is_quantized(to) && can_quantize(std::get<Format>(to.type)));
  if (!possible) {
    check.fail(
        "cannot convert " + describe(from) + " to " + describe(to) +
        "; floats convert to and from i32, from any format, and to q4_0, q4_1, q5_0, q5_1, q8_0, iq4_nl and f8_e4m3");
  }
}

void as_raw_bits(const Check& check, Tensor& to, Tensor& from) {
  if (to.type != from.type) return;
  const int bytes = block_bytes(to.type);
  const bool whole_words = view::block_alignment(bytes) == 4;
  const int unit = whole_words ? 4 : 2;
  for (Tensor* tensor : {&to, &from}) {
    if (bytes != unit) {
      const std::int64_t blocks = tensor->sizes[0] / block_length(tensor->type);
      if ((blocks > 1 && tensor->strides[0] != bytes) || blocks * bytes % unit != 0) {
        check.fail(describe(*tensor) + " can be copied as it is only in rows without gaps, of an even number of bytes");
      }
      tensor->sizes[0] = blocks * bytes / unit;
      tensor->strides[0] = unit;
    }
    tensor->type = whole_words ? Format::f32 : Format::bf16;
    check.tensor("as raw words, a tensor", *tensor, Types::all);
  }
}

void launch_blocks(Planner& planner, const RowSpace& space, const ConversionKey& key, view::BlockArguments arguments) {
  const Launch launch = space.in_chunks(arguments.chunks, view::kRunLength, view::kBlockLanes);
  planner.launch(planner.choose(key), 0, launch, arguments);
}

void convert(Planner& planner, const RowSpace& space, const Tensor& to, const Tensor& from,
             view::InterpreterArguments& arguments) {
  if (is_quantized(to)) {
    launch_blocks(planner, space, {std::get<Format>(to.type), Kind::quantize},
                  {{}, arguments.x, arguments.y, arguments.lookup});
  } else if (is_quantized(from)) {
    launch_blocks(planner, space, {std::get<Format>(from.type), Kind::decode},
                  {{}, arguments.y, arguments.x, arguments.lookup});
  } else {
    if (are_half_words(to, from)) arguments.y.element = arguments.x.element = view::Element::bits16;
    launch_interpreter(planner, space, arguments, {});
  }
}

}  // namespace kiln::ops
