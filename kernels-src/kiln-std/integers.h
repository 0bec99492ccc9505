// <stdint.h> and <limits.h>. libcu++ defines the same names, so where it is installed it has the word.
#ifndef KILN_STD_INTEGERS
#define KILN_STD_INTEGERS

#if __has_include(<cuda/std/cstdint>)
#include <cuda/std/climits>
#include <cuda/std/cstdint>
#else

#define KILN_STD_WIDTH(bits, type)                                            \
  typedef signed type int##bits##_t, int_least##bits##_t, int_fast##bits##_t; \
  typedef unsigned type uint##bits##_t, uint_least##bits##_t, uint_fast##bits##_t;
KILN_STD_WIDTH(8, char)
KILN_STD_WIDTH(16, short)
KILN_STD_WIDTH(32, int)
KILN_STD_WIDTH(64, long long)
#undef KILN_STD_WIDTH
typedef int64_t intptr_t, intmax_t;
typedef uint64_t uintptr_t, uintmax_t;

#ifdef __LP64__
#define LONG_MAX 9223372036854775807L
#else
#define LONG_MAX 2147483647L
#endif
#define CHAR_BIT 8
#define SCHAR_MAX 127
#define SHRT_MAX 32767
#define INT_MAX 2147483647
#define LLONG_MAX 9223372036854775807LL
#define SCHAR_MIN (-SCHAR_MAX - 1)
#define SHRT_MIN (-SHRT_MAX - 1)
#define INT_MIN (-INT_MAX - 1)
#define LONG_MIN (-LONG_MAX - 1)
#define LLONG_MIN (-LLONG_MAX - 1)
#define UCHAR_MAX 255
#define USHRT_MAX 65535
#define UINT_MAX 4294967295U
#define ULONG_MAX (LONG_MAX * 2UL + 1)
#define ULLONG_MAX 18446744073709551615ULL
#define CHAR_MIN ('\377' < 0 ? SCHAR_MIN : 0)
#define CHAR_MAX ('\377' < 0 ? SCHAR_MAX : UCHAR_MAX)

#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#define INTPTR_MIN LLONG_MIN
#define INTPTR_MAX LLONG_MAX
#define INTMAX_MIN LLONG_MIN
#define INTMAX_MAX LLONG_MAX
#define PTRDIFF_MIN LLONG_MIN
#define PTRDIFF_MAX LLONG_MAX
#define UINTPTR_MAX ULLONG_MAX
#define UINTMAX_MAX ULLONG_MAX
#define SIZE_MAX ULLONG_MAX

#define INT_LEAST8_MIN INT8_MIN
#define INT_LEAST8_MAX INT8_MAX
#define UINT_LEAST8_MAX UINT8_MAX
#define INT_LEAST16_MIN INT16_MIN
#define INT_LEAST16_MAX INT16_MAX
#define UINT_LEAST16_MAX UINT16_MAX
#define INT_LEAST32_MIN INT32_MIN
#define INT_LEAST32_MAX INT32_MAX
#define UINT_LEAST32_MAX UINT32_MAX
#define INT_LEAST64_MIN INT64_MIN
#define INT_LEAST64_MAX INT64_MAX
#define UINT_LEAST64_MAX UINT64_MAX
#define INT_FAST8_MIN INT8_MIN
#define INT_FAST8_MAX INT8_MAX
#define UINT_FAST8_MAX UINT8_MAX
#define INT_FAST16_MIN INT16_MIN
#define INT_FAST16_MAX INT16_MAX
#define UINT_FAST16_MAX UINT16_MAX
#define INT_FAST32_MIN INT32_MIN
#define INT_FAST32_MAX INT32_MAX
#define UINT_FAST32_MAX UINT32_MAX
#define INT_FAST64_MIN INT64_MIN
#define INT_FAST64_MAX INT64_MAX
#define UINT_FAST64_MAX UINT64_MAX

#define INT8_C(value) value
#define INT16_C(value) value
#define INT32_C(value) value
#define INT64_C(value) value##LL
#define INTMAX_C(value) value##LL
#define UINT8_C(value) value
#define UINT16_C(value) value
#define UINT32_C(value) value##U
#define UINT64_C(value) value##ULL
#define UINTMAX_C(value) value##ULL

#endif

namespace std {
#define KILN_STD_WIDTH(bits)    \
  using ::int##bits##_t;        \
  using ::int_least##bits##_t;  \
  using ::int_fast##bits##_t;   \
  using ::uint##bits##_t;       \
  using ::uint_least##bits##_t; \
  using ::uint_fast##bits##_t;
KILN_STD_WIDTH(8)
KILN_STD_WIDTH(16)
KILN_STD_WIDTH(32)
KILN_STD_WIDTH(64)
#undef KILN_STD_WIDTH
using ::intmax_t;
using ::intptr_t;
using ::size_t;
using ::uintmax_t;
using ::uintptr_t;
}  // namespace std

#endif
