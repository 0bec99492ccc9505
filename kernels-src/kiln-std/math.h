// <math.h>. NVRTC has the functions built in, but not their names in std, nor the constants.
#ifndef KILN_STD_MATH
#define KILN_STD_MATH

#if __has_include(<cuda/std/cmath>)
#include <cuda/std/cmath>  // first, since it defines some of these names whether or not they are taken
#endif

#ifndef INFINITY
#define INFINITY __INFINITY__
#endif
#ifndef NAN
#define NAN __NAN__
#endif
#ifndef HUGE_VAL
#define HUGE_VAL ((double)__INFINITY__)
#define HUGE_VALF __INFINITY__
#endif

#ifndef M_PI
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476
#endif

// It has a `type` unless T is a class, whose author may have overloads of these functions.
template <class T, bool = __is_class(T)>
struct __kiln_number {
  typedef void type;
};
template <class T>
struct __kiln_number<T, true> {};

namespace std {
using ::abs;
using ::isfinite;
using ::isinf;
using ::isnan;
using ::signbit;

#define KILN_STD_BOTH(name) \
  using ::name;             \
  using ::name##f;
// clang-format off
KILN_STD_BOTH(acos) KILN_STD_BOTH(acosh) KILN_STD_BOTH(asin) KILN_STD_BOTH(asinh)
KILN_STD_BOTH(atan) KILN_STD_BOTH(atan2) KILN_STD_BOTH(atanh) KILN_STD_BOTH(cbrt)
KILN_STD_BOTH(ceil) KILN_STD_BOTH(copysign) KILN_STD_BOTH(cos) KILN_STD_BOTH(cosh)
KILN_STD_BOTH(erf) KILN_STD_BOTH(erfc) KILN_STD_BOTH(exp) KILN_STD_BOTH(exp2)
KILN_STD_BOTH(expm1) KILN_STD_BOTH(fabs) KILN_STD_BOTH(fdim) KILN_STD_BOTH(floor)
KILN_STD_BOTH(fma) KILN_STD_BOTH(fmax) KILN_STD_BOTH(fmin) KILN_STD_BOTH(fmod)
KILN_STD_BOTH(frexp) KILN_STD_BOTH(hypot) KILN_STD_BOTH(ilogb) KILN_STD_BOTH(ldexp)
KILN_STD_BOTH(lgamma) KILN_STD_BOTH(llrint) KILN_STD_BOTH(llround) KILN_STD_BOTH(log)
KILN_STD_BOTH(log10) KILN_STD_BOTH(log1p) KILN_STD_BOTH(log2) KILN_STD_BOTH(logb)
KILN_STD_BOTH(lrint) KILN_STD_BOTH(lround) KILN_STD_BOTH(modf) KILN_STD_BOTH(nearbyint)
KILN_STD_BOTH(nextafter) KILN_STD_BOTH(pow) KILN_STD_BOTH(remainder) KILN_STD_BOTH(remquo)
KILN_STD_BOTH(rint) KILN_STD_BOTH(round) KILN_STD_BOTH(scalbn) KILN_STD_BOTH(sin)
KILN_STD_BOTH(sinh) KILN_STD_BOTH(sqrt) KILN_STD_BOTH(tan) KILN_STD_BOTH(tanh)
KILN_STD_BOTH(tgamma) KILN_STD_BOTH(trunc)
// clang-format on
#undef KILN_STD_BOTH

// Integers, and floats beside a double, are computed as doubles. NVRTC's own overloads win where they match exactly.
#define KILN_STD_OF_ONE(name)                                                            \
  template <class T, class = decltype(T() % 1), class = typename __kiln_number<T>::type> \
  __device__ double name(T x) {                                                          \
    return ::name(double(x));                                                            \
  }
#define KILN_STD_OF_TWO(name)                                                                                   \
  template <class T, class U, class = typename __kiln_number<T>::type, class = typename __kiln_number<U>::type> \
  __device__ double name(T x, U y) {                                                                            \
    return ::name(double(x), double(y));                                                                        \
  }
    // clang-format off
KILN_STD_OF_ONE(acos) KILN_STD_OF_ONE(acosh) KILN_STD_OF_ONE(asin) KILN_STD_OF_ONE(asinh)
KILN_STD_OF_ONE(atan) KILN_STD_OF_ONE(atanh) KILN_STD_OF_ONE(cbrt) KILN_STD_OF_ONE(ceil)
KILN_STD_OF_ONE(cos) KILN_STD_OF_ONE(cosh) KILN_STD_OF_ONE(erf) KILN_STD_OF_ONE(erfc)
KILN_STD_OF_ONE(exp) KILN_STD_OF_ONE(exp2) KILN_STD_OF_ONE(expm1) KILN_STD_OF_ONE(fabs)
KILN_STD_OF_ONE(floor) KILN_STD_OF_ONE(lgamma) KILN_STD_OF_ONE(log) KILN_STD_OF_ONE(log10)
KILN_STD_OF_ONE(log1p) KILN_STD_OF_ONE(log2) KILN_STD_OF_ONE(logb) KILN_STD_OF_ONE(nearbyint)
KILN_STD_OF_ONE(rint) KILN_STD_OF_ONE(round) KILN_STD_OF_ONE(sin) KILN_STD_OF_ONE(sinh)
KILN_STD_OF_ONE(sqrt) KILN_STD_OF_ONE(tan) KILN_STD_OF_ONE(tanh) KILN_STD_OF_ONE(tgamma)
KILN_STD_OF_ONE(trunc)
KILN_STD_OF_TWO(atan2) KILN_STD_OF_TWO(copysign) KILN_STD_OF_TWO(fdim) KILN_STD_OF_TWO(fmax)
KILN_STD_OF_TWO(fmin) KILN_STD_OF_TWO(fmod) KILN_STD_OF_TWO(hypot) KILN_STD_OF_TWO(nextafter)
KILN_STD_OF_TWO(pow) KILN_STD_OF_TWO(remainder)
// clang-format on
#undef KILN_STD_OF_ONE
#undef KILN_STD_OF_TWO
}  // namespace std

#endif
