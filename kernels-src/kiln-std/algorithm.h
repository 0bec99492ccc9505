// <algorithm>, as far as kernels use it. Most versions of libcu++ have no public header for these.
#ifndef KILN_STD_ALGORITHM
#define KILN_STD_ALGORITHM

namespace std {

template <class T>
__host__ __device__ constexpr const T& min(const T& a, const T& b) {
  return b < a ? b : a;
}

template <class T>
__host__ __device__ constexpr const T& max(const T& a, const T& b) {
  return a < b ? b : a;
}

template <class T>
__host__ __device__ constexpr const T& clamp(const T& value, const T& low, const T& high) {
  return value < low ? low : high < value ? high : value;
}

}  // namespace std

#endif
