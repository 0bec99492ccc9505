#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "kiln/format.hpp"
#include "quant/repack.cuh"

namespace kiln::quant {

/// What the host knows of a format. All of it comes from the format's file in kernels-src/quant.
struct FormatInfo {
  Format format;
  std::string_view name;
  std::string_view type;    ///< in namespace kiln::gpu
  std::string_view header;  ///< below kernels-src
  int block_length;
  int block_bytes;
  gpu::Coding coding;
  bool has_digits;
  bool has_offset;
  int factor_at;
  float half_unit;
  gpu::StripShape strip;
  int codebook_bytes;

  void (*decode_row)(const std::byte* blocks, int columns, float* values);
  /// From a repacked matrix to the file's bytes, which must be zero.
  void (*restore_row)(const std::byte* matrix, int rows, int columns, int row, std::byte* blocks);

  [[nodiscard]] bool is_float() const { return block_length == 1; }
};

/// Throws for a number that is not one of kiln's formats.
const FormatInfo& info_of(Format format);

}  // namespace kiln::quant
