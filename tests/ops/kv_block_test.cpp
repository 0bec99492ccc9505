// How attention reads the blocks of a quantised cache, run on the host.
#include "attention/kv_block.cuh"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "attention/layout.cuh"
#include "formats/list.hpp"
#include "measure/random.hpp"
#include "ops/attention/operands.hpp"

namespace kiln::test {
namespace {

TEST(KvBlock, DecodesAsTheHostDoes) {
  constexpr int columns = 1024;
  int tested = 0;
  quant::for_each_format([&]<class F>(F /*type*/, Format format, auto... /*names*/) {
    if constexpr (F::kLength == 32) {
      if (std::ranges::count(ops::attention_formats, format) == 0) return;
      const std::vector<std::byte> bytes = measure::random_weights({format, 1, columns}, 1);
      std::vector<gpu::u16> words(bytes.size() / 2);
      std::memcpy(words.data(), bytes.data(), bytes.size());
      std::vector<float> expected(columns), found;
      decode(format, bytes, expected);
      for (std::size_t unit = 0; unit < columns / 8; ++unit) {
        float values[8];
        gpu::attention::decode_to_floats<F>(values, &words[unit / 4 * F::kBytes / 2], static_cast<int>(unit % 4));
        found.insert(found.end(), std::begin(values), std::end(values));
      }
      EXPECT_EQ(found, expected) << name(format);
      ++tested;
    }
  });
  EXPECT_EQ(tested, 6);
}

TEST(KvBlock, AStageHoldsEachRowWhereverItsAlignmentLetsItStart) {
  constexpr int unit = gpu::attention::kUnit;
  for (const Format format : ops::attention_formats) {
    for (const int padded : {64, 128, 256}) {
      const int pitch = gpu::attention::raw_pitch(static_cast<int>(row_bytes(format, padded)));
      for (int size = 32; size <= padded; size += 32) {
        const auto row = static_cast<int>(row_bytes(format, size));
        EXPECT_LE(unit - std::gcd(row, unit) + row, pitch) << name(format) << ", " << size << " of " << padded;
      }
    }
  }
}

}  // namespace
}  // namespace kiln::test
