// Tensors with a copy on the host, in the layouts that graphs have.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <vector>

#include "kiln/layers.hpp"
#include "measure/gpu.hpp"

namespace kiln::test {

using Index = std::array<std::int64_t, 4>;

/// Gaps, and the bytes just before and after a tensor that has any, are NaNs.
enum class Layout {
  dense,
  permuted,    ///< aligned rows with gaps, and dimensions 1 and 2 exchanged
  unaligned,   ///< starts one block in, and has a gap of one block after each row
  transposed,  ///< dimensions 0 and 1 exchanged
};
inline constexpr Layout kLayouts[] = {Layout::dense, Layout::permuted, Layout::unaligned, Layout::transposed};

void each_index(const Index& sizes, const std::function<void(const Index&)>& visit);

class Mirror {
 public:
  /// Starts as NaNs. Without a GPU, it has only its copy on the host, and a made-up address.
  Mirror(const measure::Gpu* gpu, Type type, Index sizes, Layout layout = Layout::dense);

  /// Floats have a mean of 0 and this RMS; blocks are those of measure::random_weights.
  Mirror& randomize(std::uint64_t seed, double rms = 1);
  Mirror& fill(const std::function<double(const Index&)>& value);

  operator const Tensor&() const { return tensor_; }
  [[nodiscard]] const Index& sizes() const { return tensor_.sizes; }

  /// The value that the host last wrote or fetched. Indices wrap, so a tensor repeats.
  [[nodiscard]] double operator()(const Index& index) const;
  [[nodiscard]] const std::vector<double>& values() const { return values_; }

  /// Downloads, and fails the test if a byte outside the tensor has changed. Gives the tensor's bytes, dense.
  std::vector<std::byte> fetch();

  /// Fetches. Each element may be off by `error` * (1 + |expected|), and by its type's rounding.
  [[nodiscard]] testing::AssertionResult is(const std::function<double(const Index&)>& expected, double error);

  void assign(const std::vector<std::byte>& dense);

 private:
  void each_block(const std::function<void(std::size_t dense, std::size_t placed)>& visit) const;
  void decode(const std::vector<std::byte>& dense);

  Tensor tensor_;
  std::size_t start_ = 0, bytes_ = 0;
  std::optional<measure::Array<std::byte>> memory_;
  std::vector<double> values_;
};

/// Skips without a GPU.
class OnGpu : public testing::Test {
 protected:
  void SetUp() override;
  [[nodiscard]] const Device& device() const { return gpu_->device(); }
  [[nodiscard]] Stream stream() const { return gpu_->stream(); }
  [[nodiscard]] const measure::Gpu& gpu() const { return *gpu_; }

  [[nodiscard]] Mirror blank(Type type, Index sizes, Layout layout = Layout::dense) const {
    return {&gpu(), type, sizes, layout};
  }
  [[nodiscard]] Mirror random(Type type, Index sizes, Layout layout = Layout::dense, double rms = 1) {
    return blank(type, sizes, layout).randomize(++seed_, rms);
  }

 private:
  std::optional<measure::Gpu> gpu_;
  std::uint64_t seed_ = 0;
};

/// For checks of arguments, which come before any use of the device or the data.
Device profile_only();
Tensor imagined(Type type, std::initializer_list<std::int64_t> sizes);

inline auto Refused(const std::string& words) { return testing::ThrowsMessage<Error>(testing::HasSubstr(words)); }

}  // namespace kiln::test
