#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kiln/matmul.hpp"

/// The same seed gives the same values on every machine.
namespace kiln::measure {

/// Weights laid out as in a GGUF file: uniform codes, and scales that give a mean near 0 and an RMS near 0.02.
std::vector<std::byte> random_weights(const WeightsShape& shape, std::uint64_t seed);

/// Bell-shaped, with mean 0 and RMS 1.
std::vector<float> random_activations(std::size_t count, std::uint64_t seed);

/// [token][used] numbers below `experts`, distinct within a token.
std::vector<std::int32_t> random_routing(std::int64_t tokens, int used, std::int64_t experts, std::uint64_t seed);

/// The bits of the nearest f16, ties to even.
std::uint16_t to_f16(float value);

}  // namespace kiln::measure
