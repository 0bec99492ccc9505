#include "formats/table.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "formats/list.hpp"
#include "platform/text.hpp"

namespace kiln {
namespace quant {
namespace {

template <class F>
void decode_row(const std::byte* blocks, int columns, float* values) {
  if constexpr (gpu::kIsFloat<F>) {
    for (int column = 0; column < columns; ++column, blocks += F::kBytes) {
      gpu::u32 code = 0;
      std::memcpy(&code, blocks, F::kBytes);
      values[column] = gpu::decode_weight<F>(code, {});
    }
  } else if constexpr (gpu::kHasCodebook<F>) {
    for (int first = 0; first < columns; first += 8) {
      const std::byte* block = blocks + std::ptrdiff_t{first / F::kLength} * F::kBytes;
      gpu::Octet<F>::of(reinterpret_cast<const gpu::u8*>(block), first % F::kLength).decode(values + first);
    }
  } else if constexpr (gpu::kHasDigits<F>) {
    const gpu::BlockRow<F> row{reinterpret_cast<const gpu::u8*>(blocks), columns};
    for (int first = 0; first < columns; first += 8) row.block(first).decode_eight(first % F::kLength, values + first);
  } else {
    const gpu::BlockRow<F> row{reinterpret_cast<const gpu::u8*>(blocks), columns};
    gpu::Header<F> header{};
    for (int first = 0; first < columns; first += F::kGroup) {
      const int piece = first / F::kPiece;
      if (first % F::kPiece == 0) header = row.header(piece);
      const gpu::Scale scale = F::scale(header, piece % 4, first % F::kPiece / F::kGroup);
      for (int i = first; i < first + F::kGroup; ++i) values[i] = gpu::decode_weight<F>(row.code(i), scale);
    }
  }
}

template <class F>
void restore_row(const std::byte* matrix, int rows, int columns, int row, std::byte* blocks) {
  const gpu::StripRow<F> from{reinterpret_cast<const gpu::u8*>(matrix), rows, columns, row};
  if constexpr (gpu::kHasBitFields<F>) {
    gpu::restore_fields(from, reinterpret_cast<gpu::u8*>(blocks));
  } else if constexpr (gpu::kHasCodebook<F>) {
    gpu::restore_order(from, reinterpret_cast<gpu::u8*>(blocks));
  } else {
    gpu::restore_blocks(from, reinterpret_cast<gpu::u8*>(blocks));
  }
}

constexpr std::size_t format_count = [] {
  std::size_t count = 0;
  for_each_format([&](auto&&...) { ++count; });
  return count;
}();

constexpr auto table = [] {
  std::array<FormatInfo, format_count> rows{};
  auto* row = rows.data();
  for_each_format([&]<class F>(F, Format format, const char* name, const char* type, const char* header) {
    *row++ = {format,
              name,
              type,
              header,
              F::kLength,
              F::kBytes,
              F::kCoding,
              gpu::kHasDigits<F>,
              F::kHasOffset,
              F::kFactorAt,
              gpu::kHalfUnit<F>,
              gpu::Strip<F>::shape(),
              gpu::kCodebookBytes<F>,
              decode_row<F>,
              restore_row<F>};
  });
  return rows;
}();

constexpr auto all_formats = [] {
  std::array<Format, format_count> list{};
  std::ranges::transform(table, list.begin(), &FormatInfo::format);
  return list;
}();

[[noreturn]] void refuse(const std::string& what) {
  std::vector<std::string_view> names(table.size());
  std::ranges::transform(table, names.begin(), &FormatInfo::name);
  throw Error(ErrorCode::invalid_argument,
              text::cat("kiln has no format ", what, "; it has ", text::join(names, ", ")));
}

}  // namespace

const FormatInfo& info_of(Format format) {
  const auto found = std::ranges::find(table, format, &FormatInfo::format);
  if (found == table.end()) refuse(text::cat("with the GGUF type number ", static_cast<int>(format)));
  return *found;
}

}  // namespace quant

std::span<const Format> formats() { return quant::all_formats; }
std::string_view name(Format format) { return quant::info_of(format).name; }
int block_length(Format format) { return quant::info_of(format).block_length; }

Format parse_format(std::string_view text) {
  const std::string wanted = text::lower(text::trim(text));
  const auto found = std::ranges::find(quant::table, wanted, &quant::FormatInfo::name);
  if (found == quant::table.end()) quant::refuse(text::cat("'", text::trim(text), "'"));
  return found->format;
}

std::size_t row_bytes(Format format, std::int64_t columns) {
  const quant::FormatInfo& info = quant::info_of(format);
  constexpr std::int64_t most_columns = std::int64_t{1} << 56;
  if (columns < 0 || columns > most_columns || columns % info.block_length != 0) {
    throw Error(ErrorCode::invalid_argument,
                text::cat("a ", info.name, " row cannot hold ", columns, " weights; its length must be a multiple of ",
                          info.block_length));
  }
  return columns / info.block_length * info.block_bytes;
}

void decode(Format format, std::span<const std::byte> blocks, std::span<float> values) {
  const quant::FormatInfo& info = quant::info_of(format);
  if (const std::size_t needed = row_bytes(format, std::ssize(values)); blocks.size() != needed) {
    throw Error(ErrorCode::invalid_argument, text::cat(values.size(), " ", info.name, " weights take ", needed,
                                                       " bytes, but ", blocks.size(), " were given"));
  }
  constexpr std::size_t batch = 1 << 20;
  for (std::size_t first = 0; first < values.size(); first += batch) {
    info.decode_row(&blocks[first / info.block_length * info.block_bytes],
                    static_cast<int>(std::min(batch, values.size() - first)), &values[first]);
  }
}

}  // namespace kiln
