// What quant/piece.cuh needs of CUDA, so that the host can play the four lanes that share a row.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <vector>

namespace kiln::gpu {

struct uint2 {
  unsigned x, y;
};
struct uint4 {
  unsigned x, y, z, w;
};
struct float4 {
  float x, y, z, w;
};
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline int kept(int value) { return value; }

struct ThreadIndex {
  unsigned x;
};
inline ThreadIndex threadIdx{};

/// The lanes run one after the other, and again until what they give to each shuffle no longer changes.
class Quad {
 public:
  template <class Lane>
  static void run(const Lane& lane) {
    given.clear();
    for (bool changed = true; changed;) {
      const auto before = given;
      for (threadIdx.x = 0; threadIdx.x < 4; ++threadIdx.x) {
        shuffles = 0;
        lane(static_cast<int>(threadIdx.x));
      }
      changed = given != before;
    }
  }

  template <class T>
  static T shuffle(T value, unsigned from) {
    if (shuffles == given.size()) given.emplace_back();
    std::array<unsigned, 4>& values = given[shuffles++];
    values.at(threadIdx.x) = std::bit_cast<unsigned>(value);
    return std::bit_cast<T>(values.at(from));
  }

 private:
  static inline std::vector<std::array<unsigned, 4>> given;
  static inline std::size_t shuffles = 0;
};

template <class T>
T __shfl_sync(unsigned /*lanes*/, T value, int from, int /*width*/ = 4) {
  return Quad::shuffle(value, from);
}
template <class T>
T __shfl_xor_sync(unsigned /*lanes*/, T value, int distance) {
  return Quad::shuffle(value, threadIdx.x ^ distance);
}

}  // namespace kiln::gpu
