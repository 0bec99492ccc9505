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

template <class T, class Less>
__host__ __device__ constexpr const T& min(const T& a, const T& b, Less less) {
  return less(b, a) ? b : a;
}

template <class T, class Less>
__host__ __device__ constexpr const T& max(const T& a, const T& b, Less less) {
  return less(a, b) ? b : a;
}

#if __cplusplus >= 201402L
template <class T>
__host__ __device__ constexpr T min(initializer_list<T> values) {
  const T* least = values.begin();
  for (const T& value : values) least = &::std::min(*least, value);
  return *least;
}

template <class T>
__host__ __device__ constexpr T max(initializer_list<T> values) {
  const T* most = values.begin();
  for (const T& value : values) most = &::std::max(*most, value);
  return *most;
}
#endif

template <class T>
__host__ __device__ constexpr const T& clamp(const T& value, const T& low, const T& high) {
  return value < low ? low : high < value ? high : value;
}

}  // namespace std

#endif
