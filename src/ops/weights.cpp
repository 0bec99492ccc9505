#include "ops/weights.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/lazy.hpp"
#include "ops/matmul_method.hpp"
#include "platform/text.hpp"

namespace kiln {
namespace ops {
namespace {

constexpr std::int64_t most_rows = 1 << 22;
constexpr std::int64_t most_columns = 1 << 20;
constexpr std::int64_t most_matrices = gpu::RouteLayout::kMostMatrices;
constexpr std::int64_t staging_bytes = 64 << 20;  // or one matrix
constexpr int repack_warps = 8;

struct RepackKernels {
  explicit RepackKernels(jit::Engine& /*engine*/) {}
  LazyMap<Format, Kernel> by_format;
};

std::int64_t file_bytes(const WeightsShape& shape) {
  return static_cast<std::int64_t>(row_bytes(shape.format, shape.columns)) * shape.rows;
}

void check_size(const WeightsShape& shape, std::size_t given) {
  if (const std::size_t needed = file_bytes(shape) * shape.matrices; given != needed) {
    throw Error(ErrorCode::invalid_argument,
                text::cat(name(shape.format), " weights of ", shape.matrices, " x ", shape.rows, " x ", shape.columns,
                          " take ", needed, " bytes, but ", given, " were given"));
  }
}

/// Returns the peaks, as [matrix][span].
std::vector<float> upload_and_repack(const Weights::State& state, std::span<const std::byte> bytes, Stream stream) {
  jit::Engine& engine = *state.engine;
  const WeightsShape& shape = state.shape;
  const Kernel& repack = engine.extension<RepackKernels>().by_format.get(
      shape.format, [&] { return engine.select(repack_ladder(shape)).kernels.front(); });
  const auto rows = static_cast<int>(shape.rows);
  const auto columns = static_cast<int>(shape.columns);
  const int spans = gpu::ceil_div(columns, info_of(shape.format).strip.span());
  const std::int64_t each = file_bytes(shape);
  const std::int64_t batch = std::clamp<std::int64_t>(staging_bytes / each, 1, shape.matrices);

  std::vector<float> peaks(shape.matrices * spans);
  const cuda::Memory device_peaks(engine.gpu(), peaks.size() * sizeof(float));
  const cuda::Memory staging(engine.gpu(), batch * each);
  const cuda::Driver& driver = engine.driver();
  driver.memset8_async(device_peaks.address(), 0, device_peaks.size(), stream);
  for (std::int64_t first = 0; first < shape.matrices; first += batch) {
    const std::int64_t count = std::min(batch, shape.matrices - first);
    driver.copy_to_device_async(staging.address(), &bytes[first * each], count * each, stream);
    const Dim3 grid(gpu::ceil_div(rows, gpu::kStripRows * repack_warps), spans, count);
    repack.launch({.grid = grid, .block = {gpu::kWarpSize, repack_warps}, .stream = stream},
                  gpu::RepackArguments{
                      staging.data<gpu::u8>(), state.memory.data<gpu::u8>() + first * state.matrix_bytes,
                      device_peaks.data<gpu::u32>() + first * spans, each / rows, state.matrix_bytes, rows, columns});
  }
  driver.copy_to_host_async(peaks.data(), device_peaks.address(), device_peaks.size(), stream);
  driver.stream_synchronize(stream);
  return peaks;
}

}  // namespace

void check_shape(const WeightsShape& shape) {
  const auto check = [](std::int64_t value, std::int64_t most, std::string_view what) {
    if (value >= 1 && value <= most) return;
    throw Error(ErrorCode::invalid_argument, text::cat("weights must have 1 to ", most, " ", what, ", not ", value));
  };
  check(shape.rows, most_rows, "rows");
  check(shape.columns, most_columns, "columns");
  check(shape.matrices, most_matrices, "matrices");
  row_bytes(shape.format, shape.columns);
}

jit::Ladder repack_ladder(const WeightsShape& shape) {
  const FormatInfo& format = info_of(shape.format);
  Candidate kernel = builtin_kernel(text::cat("repack.", format.name), {format.header, "matmul/repack.cuh"},
                                    text::cat("repack<", format.type, ">"));
  kernel.threads = gpu::kWarpSize * repack_warps;
  kernel.pdl = false;  // it writes the weights that later kernels take as constant
  return {.subject = text::cat("repacking ", format.name),
          .rungs = {{.name = kernel.name, .kernels = {kernel}}},
          .problem = recorded_problem(shape)};
}

Gain gain_for(const FormatInfo& format, std::span<const float> peaks) {
  constexpr double largest_f16 = 65504;
  constexpr int most_exponent = 100;
  const float highest = std::ranges::max(peaks);
  if (format.coding == gpu::Coding::f16 || highest == 0) return {};

  const int exponent = std::ilogb(largest_f16 / highest);
  // f16 counts in steps of 2^-24 at the least. A level's step, or a float's peak, must stay well above that.
  const double least = format.is_float() ? 0x1p-10 : 0x1p-17;
  const bool too_wide = std::abs(exponent) > most_exponent || std::ranges::any_of(peaks, [&](double peak) {
                          return peak > 0 && std::ldexp(peak * format.half_unit, exponent) < least;
                        });
  return {std::ldexp(1.0F, std::clamp(exponent, -most_exponent, most_exponent)), too_wide};
}

}  // namespace ops

Weights::Weights(const Device& device, const WeightsShape& shape, std::span<const std::byte> bytes)
    : state_(std::make_shared<State>()) {
  ops::check_shape(shape);
  ops::check_size(shape, bytes.size());
  const ops::FormatInfo& format = ops::info_of(shape.format);
  State& state = *state_;
  state.engine = jit::Engine::of(device);
  state.shape = shape;
  state.matrix_bytes = format.strip.matrix_bytes(static_cast<int>(shape.rows), static_cast<int>(shape.columns));

  jit::Engine& engine = *state.engine;
  const auto scope = engine.enter();
  const cuda::RelaxedCapture relaxed(engine.driver());
  const cuda::OwnedStream stream(engine.gpu());
  state.memory = cuda::Memory(engine.gpu(), shape.matrices * (state.matrix_bytes + sizeof(float)));
  const std::vector<float> peaks = ops::upload_and_repack(state, bytes, stream.get());

  std::vector<float> gains(shape.matrices);
  const std::size_t spans = peaks.size() / gains.size();
  for (std::size_t matrix = 0; matrix < gains.size(); ++matrix) {
    const ops::Gain gain = ops::gain_for(format, std::span(peaks).subspan(matrix * spans, spans));
    gains[matrix] = gain.value;
    state.too_wide_for_f16 |= gain.too_wide;
  }
  engine.driver().copy_to_device_async(cuda::address(state.gains()), gains.data(), gains.size() * sizeof(float),
                                       stream.get());
  stream.synchronize();
  if (state.too_wide_for_f16) {
    engine.log(LogLevel::warn,
               text::cat("these ", format.name, " weights of ", shape.rows, " x ", shape.columns,
                         " differ too much in size for f16, so their products take slower kernels that scale in f32"));
  }
}

const WeightsShape& Weights::shape() const { return state_->shape; }

void Weights::download(std::span<std::byte> bytes) const {
  const WeightsShape& size = shape();
  ops::check_size(size, bytes.size());
  std::ranges::fill(bytes, std::byte{0});
  const ops::FormatInfo& format = ops::info_of(size.format);
  const std::size_t row_size = row_bytes(size.format, size.columns);
  std::vector<std::byte> strips(state_->matrix_bytes);
  std::byte* to = bytes.data();
  for (std::int64_t matrix = 0; matrix < size.matrices; ++matrix) {
    state_->memory.download(strips, matrix * strips.size());
    for (int row = 0; row < size.rows; ++row, to += row_size) {
      format.restore_row(strips.data(), static_cast<int>(size.rows), static_cast<int>(size.columns), row, to);
    }
  }
}

}  // namespace kiln
