#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>

#include "measure/attention_case.hpp"
#include "measure/random.hpp"

namespace kiln::test {

using measure::AttentionCase;

/// A way to make the GPU at hand take the rungs of another.
struct StandIn {
  const char* name;
  const char* target;  ///< null for the GPU itself
  int capability;
  int smpbo;
};

inline void PrintTo(const StandIn& stand_in, std::ostream* out) { *out << stand_in.name; }

inline auto stand_ins() {
  return testing::Values(StandIn{"Native", nullptr, 0, 0}, StandIn{"Ampere", "sm_86", 86, 0},
                         StandIn{"Turing", "sm_75", 75, 0}, StandIn{"Turing28KiB", "sm_75", 75, 28 << 10},
                         StandIn{"Volta", "sm_70", 70, 0}, StandIn{"Pascal", "sm_61", 61, 0});
}

inline std::string name_of(const testing::TestParamInfo<StandIn>& info) { return info.param.name; }

/// With two heads to a group, these give the rows of one token, a few and many.
inline constexpr std::array few_and_many{3, 7, 75};

inline AttentionShape small_shape(std::int64_t queries, std::int64_t keys, Format format = Format::f16) {
  return {.queries = queries, .keys = keys, .heads = 4, .kv_heads = 2, .head_size = 128, .key_format = format};
}

inline void set_half(std::span<std::byte> row, std::size_t index, float value) {
  const std::uint16_t bits = measure::to_f16(value);
  std::memcpy(&row[2 * index], &bits, sizeof bits);
}

inline void fill_halves(std::span<std::byte> row, float value) {
  for (std::size_t i = 0; i < row.size() / 2; ++i) set_half(row, i, value);
}

class AttentionTest : public testing::TestWithParam<StandIn> {
 protected:
  void SetUp() override {
    // Kept for all tests, since a context and the driver's compilation of PTX take seconds.
    static const Runtime plain;
    static std::map<std::string, measure::Gpu> gpus;
    const StandIn& stand_in = GetParam();
    if (plain.device_count() == 0) GTEST_SKIP() << "needs a GPU";
    if (plain.device(0).profile().capability < stand_in.capability) GTEST_SKIP() << "needs a newer GPU";
    if (!gpus.contains(stand_in.name)) {
      Options options{.log_level = LogLevel::error};
      if (stand_in.target != nullptr) options.target = stand_in.target;
      if (stand_in.smpbo != 0) options.smpbo = stand_in.smpbo;
      gpus.try_emplace(stand_in.name, Runtime(options).device(0));
    }
    gpu_ = &gpus.at(stand_in.name);
  }

  [[nodiscard]] const measure::Gpu& gpu() const { return *gpu_; }

  [[nodiscard]] std::vector<float> run(const AttentionCase& input) const {
    const measure::DeviceAttention device(gpu(), input);
    attention(gpu().device(), device.operation);
    return device.y.download();
  }

  void expect_right(const AttentionCase& input, std::size_t step = 1) const { expect_right(input, run(input), step); }

  void expect_right(const AttentionCase& input, const std::vector<float>& results, std::size_t step = 1) const {
    const AttentionShape& shape = input.shape();
    const measure::Deviation deviation = input.deviation(results, step);
    const bool finite = std::ranges::all_of(results, [](float result) { return std::isfinite(result); });
    EXPECT_TRUE(finite && deviation.within(input.tolerance()))
        << explain(gpu().device(), shape).name << ", " << name(shape.key_format) << ' ' << shape.queries << 'x'
        << shape.keys << " of size " << shape.head_size << ": error " << deviation.squared << ", worst "
        << deviation.worst << first_wrong(input, results, step);
  }

 private:
  static std::string first_wrong(const AttentionCase& input, const std::vector<float>& results, std::size_t step) {
    for (std::size_t row = 0; row < input.rows(); row += step) {
      const std::vector<double> expected = input.reference(row);
      double largest = 0;
      for (const double value : expected) largest = std::max(largest, std::abs(value));
      for (std::size_t i = 0; i < expected.size(); ++i) {
        const float got = results[row * expected.size() + i];
        if (std::abs(got - expected[i]) <= 0.005 * largest) continue;
        return (testing::Message() << "; row " << row << ", column " << i << " is " << got << ", not " << expected[i])
            .GetString();
      }
    }
    return "";
  }

  const measure::Gpu* gpu_ = nullptr;
};

}  // namespace kiln::test
