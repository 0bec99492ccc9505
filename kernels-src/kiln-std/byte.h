// What <cstddef> has beyond <stddef.h>.
#ifndef KILN_STD_BYTE
#define KILN_STD_BYTE

#include <kiln-std/library.h>

namespace std {
#if __cplusplus >= 201703L && __has_include(<cuda/std/cstddef>)
using ::cuda::std::byte;
using ::cuda::std::to_integer;
#elif __cplusplus >= 201703L
enum class byte : unsigned char {};

template <class Integer>
__host__ __device__ constexpr Integer to_integer(byte b) {
  return Integer(b);
}
__host__ __device__ constexpr byte operator~(byte b) { return byte((unsigned char)~unsigned(b)); }

#define KILN_STD_ON_BYTES(sign, Right)                                \
  __host__ __device__ constexpr byte operator sign(byte a, Right b) { \
    return byte((unsigned char)(unsigned(a) sign unsigned(b)));       \
  }                                                                   \
  __host__ __device__ constexpr byte& operator sign##=(byte& a, Right b) { return a = a sign b; }
KILN_STD_ON_BYTES(|, byte)
KILN_STD_ON_BYTES(&, byte)
KILN_STD_ON_BYTES(^, byte)
KILN_STD_ON_BYTES(<<, int)
KILN_STD_ON_BYTES(>>, int)
#undef KILN_STD_ON_BYTES
#endif
}  // namespace std

#endif
