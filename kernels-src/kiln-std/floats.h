// <float.h>. Some versions of libcu++ define these names, so it comes first.
#ifndef KILN_STD_FLOATS
#define KILN_STD_FLOATS

#if __has_include(<cuda/std/cfloat>)
#include <cuda/std/cfloat>
#endif

#ifndef FLT_MAX
#define FLT_RADIX 2

#define FLT_MANT_DIG 24
#define FLT_DIG 6
#define FLT_DECIMAL_DIG 9
#define FLT_MIN_EXP (-125)
#define FLT_MAX_EXP 128
#define FLT_MIN_10_EXP (-37)
#define FLT_MAX_10_EXP 38
#define FLT_EPSILON 1.1920928955078125e-7F
#define FLT_TRUE_MIN 1.4012984643248171e-45F
#define FLT_MIN 1.1754943508222875e-38F
#define FLT_MAX 3.4028234663852886e+38F

#define DBL_MANT_DIG 53
#define DBL_DIG 15
#define DBL_DECIMAL_DIG 17
#define DBL_MIN_EXP (-1021)
#define DBL_MAX_EXP 1024
#define DBL_MIN_10_EXP (-307)
#define DBL_MAX_10_EXP 308
#define DBL_EPSILON 2.220446049250313e-16
#define DBL_TRUE_MIN 4.9406564584124654e-324
#define DBL_MIN 2.2250738585072014e-308
#define DBL_MAX 1.7976931348623157e+308
#endif

#endif
