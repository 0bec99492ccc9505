#pragma once

#include <functional>
#include <memory>
#include <span>

#include "formats/table.hpp"
#include "jit/engine.hpp"
#include "kiln/matmul.hpp"
#include "quant/repack.cuh"

namespace kiln {

struct Weights::State {
  static const State& of(const Weights& weights) { return *weights.state_; }
  static Weights share(State state) { return Weights(std::make_shared<State>(std::move(state))); }

  std::shared_ptr<jit::Engine> engine;
  WeightsShape shape;
  std::int64_t matrix_bytes = 0;
  std::byte* data = nullptr;  ///< the repacked matrices (quant/strips.cuh)
  cuda::Memory memory{};      ///< what `data` points to, unless that is the caller's
  cuda::Memory gain_memory{};
  float* gains = nullptr;  ///< of each matrix
  float first_gain = 1;    ///< of the first matrix, for the host
  float row_length = 0;    ///< no row of any matrix is longer; 0 if no close bound is known
  bool too_wide_for_f16 = false;
  cuda::ContextId context = 0;

  /// Throws if the weights have ended with the context that they were made in.
  void check_exists() const;

  [[nodiscard]] const gpu::u8* strips() const { return reinterpret_cast<const gpu::u8*>(data); }
};

namespace quant {

/// Throws unless kiln takes weights of this shape.
void check_shape(const WeightsShape& shape);
bool is_valid(const WeightsShape& shape);

/// How a record names the repacking of such weights, and all products with them.
jit::Problem recorded_problem(const WeightsShape& shape);
jit::Ladder repack_ladder(const WeightsShape& shape);

/// As in a file, and repacked. The second is more only if rows or columns are padded.
std::size_t file_bytes(const WeightsShape& shape);
std::size_t repacked_bytes(const WeightsShape& shape);

/// The launch that repacks such weights, and finds their peaks: one for each k-tile of each matrix, and zero before.
struct Repacking {
  Launch launch;
  gpu::RepackArguments arguments;
};
Repacking repacking(const WeightsShape& shape, const std::byte* blocks, std::byte* strips, float* peaks);
std::size_t peak_count(const WeightsShape& shape);

/// Waits for the peaks, and sends the gains after them.
void set_gains(jit::Engine& engine, Weights::State& state, const float* peaks, Stream stream);

/// Makes Weights on a stream, and returns when that is done. It keeps its staging memory from one call to the next.
class Repacker {
 public:
  Repacker(const Device& device, Stream stream) : engine_(jit::Engine::of(device)), stream_(stream) {}

  [[nodiscard]] Weights upload(const WeightsShape& shape, std::span<const std::byte> bytes);
  [[nodiscard]] Weights copy_of(const WeightsShape& shape, const void* on_device);

  /// The memory has room for repacked_bytes(), is aligned to 16, and outlives the result. If this throws for want of
  /// memory or of a kernel, the bytes are as they were. They pass through the device's memory, or through `pinned`,
  /// which is host memory for file_bytes().
  [[nodiscard]] Weights in_place(const WeightsShape& shape, std::byte* on_device, std::byte* pinned = nullptr);

 private:
  /// Brings a range of the file's bytes to where the kernel may read them.
  using Source = std::function<const std::byte*(std::size_t offset, std::size_t bytes)>;

  Weights repack(const WeightsShape& shape, std::byte* destination, const Source& source);
  std::byte* staging(std::size_t bytes);

  std::shared_ptr<jit::Engine> engine_;
  Stream stream_;
  cuda::Memory staging_, peaks_;
};

/// The power of two that a matrix's scales are multiplied by when its weights become f16.
struct Gain {
  float value = 1;
  bool too_wide = false;  ///< some columns would lose precision beside the largest
};

/// From the largest magnitude of each k-tile.
Gain gain_for(const FormatInfo& format, std::span<const float> peaks);

/// From each k-tile of each matrix. 0 if f32 might not hold the sums, or if the bound is far too long for the usual
/// rows of some matrix.
float row_length_for(const WeightsShape& shape, std::span<const gpu::RowSquares> squares);

}  // namespace quant
}  // namespace kiln
