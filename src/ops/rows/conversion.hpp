// What copies and table rows share: they convert between types on the way.
#pragma once

#include <array>
#include <compare>
#include <vector>

#include "ops/map/launch.hpp"
#include "rows/arguments.cuh"

namespace kiln::ops {

/// In the order of gpu::view::Storage.
inline constexpr std::array quantizable_formats{Format::q4_0, Format::q4_1,   Format::q5_0,   Format::q5_1,
                                                Format::q8_0, Format::iq4_nl, Format::f8_e4m3};

/// The key of a kernel that converts between floats and a format's blocks.
struct ConversionKey {
  enum class Kind { decode, quantize, decode_repacked };

  Format format;
  Kind kind;

  [[nodiscard]] jit::Ladder ladder(const Profile& profile = {}) const;
  auto operator<=>(const ConversionKey&) const = default;
};

/// To and from a format, and for rows of a table of it, whether that is repacked or not.
[[nodiscard]] std::vector<jit::Ladder> conversion_ladders(Format format);
[[nodiscard]] std::vector<jit::Ladder> table_ladders(Format format);
[[nodiscard]] jit::Problem table_problem(Format format);
[[nodiscard]] std::vector<jit::Problem> conversion_problems(const Tensor& to, const Tensor& from);

void check_conversion(const Check& check, const Tensor& to, const Tensor& from);

/// Between tensors of one type nothing is converted. They become words or half-words, which keep every bit. Throws if
/// their rows do not allow that.
void as_raw_bits(const Check& check, Tensor& to, Tensor& from);
[[nodiscard]] inline bool are_half_words(const Tensor& to, const Tensor& from) {
  return is(to, Format::bf16) && is(from, Format::bf16);
}

void launch_blocks(Planner& planner, const RowSpace& space, const ConversionKey& key, view::BlockArguments arguments);

/// Launches the general kernel that converts one type to the other, on the operands that `arguments` has.
void convert(Planner& planner, const RowSpace& space, const Tensor& to, const Tensor& from,
             view::InterpreterArguments& arguments);

}  // namespace kiln::ops
