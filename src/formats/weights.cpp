#include "formats/weights.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "jit/builtin_kernel.hpp"
#include "jit/lazy.hpp"
#include "jit/shared.hpp"
#include "matmul/layouts.cuh"
#include "platform/text.hpp"

namespace kiln {
namespace quant {
namespace {

constexpr std::int64_t most_rows = 1 << 22;
constexpr std::int64_t most_columns = 1 << 20;
constexpr std::int64_t most_matrices = gpu::RouteLayout::kMostMatrices;
constexpr std::int64_t staging_bytes = 64 << 20;  // or one matrix
constexpr int repack_warps = 8;

struct RepackKernels {
  explicit RepackKernels(jit::Engine& /*engine*/) {}
  jit::LazyMap<Format, Kernel> by_format;
};

void check_size(const WeightsShape& shape, std::size_t given) {
  if (const std::size_t needed = file_bytes(shape); given != needed) {
    throw Error(ErrorCode::invalid_argument,
                text::cat(name(shape.format), " weights of ", shape.matrices, " x ", shape.rows, " x ", shape.columns,
                          " take ", needed, " bytes, but ", given, " were given"));
  }
}

void grow(cuda::Memory& memory, const cuda::GpuPtr& gpu, std::size_t bytes) {
  if (memory.size() >= bytes) return;
  memory = {};
  memory = cuda::Memory(gpu, bytes);
}

Weights uploaded(const Device& device, const WeightsShape& shape, std::span<const std::byte> bytes) {
  check_shape(shape);
  check_size(shape, bytes.size());
  const cuda::OwnedStream stream(jit::Engine::of(device)->gpu());
  return Repacker(device, stream.get()).upload(shape, bytes);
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

bool is_valid(const WeightsShape& shape) {
  return std::min({shape.rows, shape.columns, shape.matrices}) >= 1 && shape.rows <= most_rows &&
         shape.columns <= most_columns && shape.matrices <= most_matrices &&
         shape.columns % block_length(shape.format) == 0;
}

jit::Problem recorded_problem(const WeightsShape& shape) {
  return {"matmul",
          {{"format", static_cast<int>(shape.format)},
           {"rows", shape.rows},
           {"columns", shape.columns},
           {"matrices", shape.matrices}}};
}

jit::Ladder repack_ladder(const WeightsShape& shape) {
  const FormatInfo& format = info_of(shape.format);
  Candidate kernel = jit::builtin_kernel(text::cat("repack.", format.name), {format.header, "matmul/repack.cuh"},
                                         text::cat("repack<", format.type, ">"));
  kernel.threads = gpu::kWarpSize * repack_warps;
  kernel.pdl = false;  // it writes the weights that later kernels take as constant
  return {.subject = text::cat("repacking ", format.name),
          .rungs = {{.name = kernel.name, .kernels = {kernel}}},
          .problem = recorded_problem(shape)};
}

std::size_t file_bytes(const WeightsShape& shape) {
  return row_bytes(shape.format, shape.columns) * shape.rows * shape.matrices;
}

std::size_t repacked_bytes(const WeightsShape& shape) {
  return info_of(shape.format).strip.matrix_bytes(static_cast<int>(shape.rows), static_cast<int>(shape.columns)) *
         shape.matrices;
}

std::size_t peak_count(const WeightsShape& shape) {
  return shape.matrices * gpu::ceil_div<std::int64_t>(shape.columns, info_of(shape.format).strip.k_tile());
}

Repacking repacking(const WeightsShape& shape, const std::byte* blocks, std::byte* strips, float* peaks) {
  const auto rows = static_cast<int>(shape.rows);
  const Dim3 grid(gpu::ceil_div(rows, gpu::kStripRows * repack_warps), peak_count(shape) / shape.matrices,
                  shape.matrices);
  return {{.grid = grid, .block = {gpu::kWarpSize, repack_warps}},
          {reinterpret_cast<const gpu::u8*>(blocks), reinterpret_cast<gpu::u8*>(strips),
           reinterpret_cast<gpu::u32*>(peaks), static_cast<std::int64_t>(row_bytes(shape.format, shape.columns)),
           static_cast<std::int64_t>(repacked_bytes(shape)) / shape.matrices, rows, static_cast<int>(shape.columns)}};
}

void set_gains(jit::Engine& engine, Weights::State& state, const float* peaks, Stream stream) {
  const auto scope = engine.enter();
  const cuda::Driver& driver = engine.driver();
  const WeightsShape& shape = state.shape;
  const FormatInfo& format = info_of(shape.format);
  std::vector<float> found(peak_count(shape)), gains(shape.matrices);
  driver.copy_to_host_async(found.data(), cuda::address(peaks), std::span(found).size_bytes(), stream);
  driver.stream_synchronize(stream);
  const std::size_t k_tiles = found.size() / gains.size();
  for (std::size_t matrix = 0; matrix < gains.size(); ++matrix) {
    const Gain gain = gain_for(format, std::span(found).subspan(matrix * k_tiles, k_tiles));
    gains[matrix] = gain.value;
    state.too_wide_for_f16 |= gain.too_wide;
  }
  state.first_gain = gains.front();
  driver.copy_to_device_async(cuda::address(state.gains), gains.data(), std::span(gains).size_bytes(), stream);
  if (state.too_wide_for_f16) {
    engine.shared().log.once(
        LogLevel::warn,
        text::cat("these ", format.name, " weights of ", shape.rows, " x ", shape.columns,
                  " differ too much in size for f16, so their products take slower kernels that scale in f32"));
  }
}

Weights Repacker::upload(const WeightsShape& shape, std::span<const std::byte> bytes) {
  return repack(shape, nullptr, [&](std::size_t offset, std::size_t count) {
    engine_->driver().copy_to_device_async(cuda::address(staging(count)), &bytes[offset], count, stream_);
    return staging_.data();
  });
}

Weights Repacker::copy_of(const WeightsShape& shape, const void* on_device) {
  return repack(shape, nullptr, [&](std::size_t offset, std::size_t /*count*/) {
    return static_cast<const std::byte*>(on_device) + offset;
  });
}

Weights Repacker::in_place(const WeightsShape& shape, std::byte* on_device, std::byte* pinned) {
  return repack(shape, on_device, [&](std::size_t offset, std::size_t count) {
    if (pinned != nullptr) {
      engine_->driver().copy_to_host_async(pinned, cuda::address(on_device + offset), count, stream_);
      return pinned;
    }
    engine_->driver().copy_on_device_async(cuda::address(staging(count)), cuda::address(on_device + offset), count,
                                           stream_);
    return staging_.data();
  });
}

std::byte* Repacker::staging(std::size_t bytes) {
  grow(staging_, engine_->gpu(), bytes);
  return staging_.data();
}

Weights Repacker::repack(const WeightsShape& shape, std::byte* destination, const Source& source) {
  const auto scope = engine_->enter();
  const cuda::Driver& driver = engine_->driver();
  const cuda::RelaxedCapture relaxed(driver);
  const Kernel& kernel = engine_->extension<RepackKernels>().by_format.get(
      shape.format, [&] { return engine_->select(repack_ladder(shape)).kernels.front(); });

  Weights::State state{engine_, shape, static_cast<std::int64_t>(repacked_bytes(shape)) / shape.matrices};
  if (destination == nullptr) state.memory = cuda::Memory(engine_->gpu(), repacked_bytes(shape));
  state.context = scope.id();
  state.data = destination != nullptr ? destination : state.memory.data();
  state.gain_memory = cuda::Memory(engine_->gpu(), shape.matrices * sizeof(float));
  state.gains = state.gain_memory.data<float>();

  const std::size_t k_tiles = peak_count(shape) / shape.matrices, peak_bytes = peak_count(shape) * sizeof(float);
  std::vector<gpu::RowSquares> found(peak_count(shape));
  const std::size_t squares_bytes = std::span(found).size_bytes();
  grow(peaks_, engine_->gpu(), peak_bytes + squares_bytes);
  driver.memset8_async(peaks_.address(), 0, peak_bytes + squares_bytes, stream_);
  auto* const squares = reinterpret_cast<gpu::RowSquares*>(peaks_.data() + peak_bytes);

  // The last matrices go first: with padding, each covers the start of those that followed it.
  const auto each = static_cast<std::int64_t>(file_bytes(shape)) / shape.matrices;
  const std::int64_t batch = std::max<std::int64_t>(staging_bytes / each, 1);
  for (std::int64_t end = shape.matrices; end > 0; end -= batch) {
    const std::int64_t first = std::max<std::int64_t>(end - batch, 0);
    auto [launch, arguments] =
        repacking({shape.format, shape.rows, shape.columns, end - first}, source(first * each, (end - first) * each),
                  state.data + first * state.matrix_bytes, peaks_.data<float>() + first * k_tiles);
    launch.stream = stream_;
    arguments.squares = squares + first * k_tiles;
    kernel.launch(launch, arguments);
  }
  set_gains(*engine_, state, peaks_.data<float>(), stream_);
  driver.copy_to_host_async(found.data(), cuda::address(squares), squares_bytes, stream_);
  driver.stream_synchronize(stream_);
  state.row_length = row_length_for(shape, found);
  return Weights::State::share(std::move(state));
}

Gain gain_for(const FormatInfo& format, std::span<const float> peaks) {
  constexpr double largest_f16 = 65504;
  constexpr int most_exponent = 100;
  const float highest = std::ranges::max(peaks);
  if (format.coding == gpu::Coding::f16 || format.coding == gpu::Coding::e4m3 || highest == 0) return {};

  const int exponent = std::ilogb(largest_f16 / highest);
  // f16 counts in steps of 2^-24 at the least. A level's step, or a float's peak, must stay well above that.
  const double least = format.is_float() ? 0x1p-10 : 0x1p-17;
  const bool too_wide = std::abs(exponent) > most_exponent || std::ranges::any_of(peaks, [&](double peak) {
                          return peak > 0 && std::ldexp(peak * format.half_unit, exponent) < least;
                        });
  return {std::ldexp(1.0F, std::clamp(exponent, -most_exponent, most_exponent)), too_wide};
}

float row_length_for(const WeightsShape& shape, std::span<const gpu::RowSquares> squares) {
  constexpr double least = 0x1p-20, most = 0x1p20, most_spread = 16, exponent_bias = 127;
  const auto strips = static_cast<double>(gpu::ceil_div<std::int64_t>(shape.rows, gpu::kStripRows));
  const std::size_t k_tiles = squares.size() / shape.matrices;
  double longest = 0, least_usual = most;
  for (; !squares.empty(); squares = squares.subspan(k_tiles)) {
    double largest = 0, usual = 0;
    for (const gpu::RowSquares& k_tile : squares.first(k_tiles)) {
      largest += gpu::as_float(k_tile.largest);
      usual += std::exp2(k_tile.exponents / strips - exponent_bias + 0.5);
    }
    if (std::isnan(largest)) return 0;
    longest = std::max(longest, std::sqrt(largest));
    least_usual = std::min(least_usual, std::sqrt(usual));
  }
  return longest < least || longest > std::min(most, most_spread * least_usual) ? 0 : static_cast<float>(longest);
}

}  // namespace quant

void Weights::State::check_exists() const {
  if (engine->enter().id() == context || gain_memory.exists()) return;
  throw Error(ErrorCode::invalid_argument,
              text::cat("these ", name(shape.format), " weights of ", shape.rows, " x ", shape.columns,
                        " have ended with the CUDA context that they were made in; make them again"));
}

Weights::Weights(const Device& device, const WeightsShape& shape, std::span<const std::byte> bytes)
    : Weights(quant::uploaded(device, shape, bytes)) {}

const WeightsShape& Weights::shape() const { return state_->shape; }

void Weights::download(std::span<std::byte> bytes) const {
  const WeightsShape& size = shape();
  quant::check_size(size, bytes.size());
  state_->check_exists();
  std::ranges::fill(bytes, std::byte{0});
  const quant::FormatInfo& format = quant::info_of(size.format);
  const std::size_t row_size = row_bytes(size.format, size.columns);
  std::vector<std::byte> strips(state_->matrix_bytes);
  std::byte* to = bytes.data();
  const auto scope = state_->engine->enter();
  for (std::int64_t matrix = 0; matrix < size.matrices; ++matrix) {
    state_->engine->driver().copy_to_host(strips.data(), cuda::address(state_->data + matrix * strips.size()),
                                          strips.size());
    for (int row = 0; row < size.rows; ++row, to += row_size) {
      format.restore_row(strips.data(), static_cast<int>(size.rows), static_cast<int>(size.columns), row, to);
    }
  }
}

}  // namespace kiln
