// One product on the GPU, checked on the host in f64. Its tensors lie among NaNs, which must neither leak nor change.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <vector>

#include "kiln/matmul.hpp"
#include "measure/gpu.hpp"
#include "ops/matmul/method.hpp"

namespace kiln::test {

struct MatmulCase {
  WeightsShape shape{};
  int tokens = 1;
  int experts_used = 0;
  bool x_per_expert = false;
  bool bias = false;
  std::optional<Activation> gate{};
  std::optional<Format> gate_format{};  ///< if it is not that of the weights
  bool residual = false;                ///< in place
  int padding = 0;                      ///< floats after each row of x and y; an odd number misaligns them too
  int skip_every = 0;                   ///< of the slots, which get the expert -1
  ops::Chain epilogue{};
  std::function<void(std::vector<std::byte>&)> change_weights{};
  std::function<void(std::vector<float>&)> change_x{};
};

class MatmulOnGpu : public testing::Test {
 protected:
  void SetUp() override;

  /// On the given method, or else through kiln::matmul. Runs twice, and wants the same bits.
  testing::AssertionResult is_right(const MatmulCase& product, const std::optional<ops::Method>& method = {});

  Runtime runtime_{{.precision = Precision::fp4}};
  std::optional<measure::Gpu> gpu_;
};

/// Each distinct method of the format's ladders that the profile can run, with the stand-in for block-scaled mma.
std::vector<ops::Method> runnable_methods(Format format, const Profile& profile);

}  // namespace kiln::test
