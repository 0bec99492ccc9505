// <limits>. The template is std's own, so that a source can specialise it for its types.
#ifndef KILN_STD_NUMERIC_LIMITS
#define KILN_STD_NUMERIC_LIMITS

#include <cuda/std/limits>

namespace std {
template <class T>
class numeric_limits : public ::cuda::std::numeric_limits<T> {};
}  // namespace std

#endif
