// <assert.h>, <stddef.h>, <stdio.h>, <stdlib.h>, <string.h> and <new>. NVRTC has built in what a GPU can do of them:
// assert, printf, malloc, free, memcpy, memset and the forms of new.
#ifndef KILN_STD_LIBRARY
#define KILN_STD_LIBRARY

#if __has_include(<cuda/std/cstddef>)
#include <cuda/std/cstddef>  // first, since it defines offsetof whether or not that is taken
#endif

#ifndef NULL
#define NULL nullptr
#endif
#undef offsetof  // that of libcu++ is no constant
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))

namespace std {
using ::abs;
using ::free;
using ::labs;
using ::llabs;
using ::malloc;
using ::memcpy;
using ::memset;
using ::printf;
using ::ptrdiff_t;
using ::size_t;
typedef decltype(nullptr) nullptr_t;
}  // namespace std

#endif
