// Follows a header of libcu++, and lets its names be written with std::.
#ifndef KILN_STD_LIBCUDACXX
#define KILN_STD_LIBCUDACXX

#include <kiln-std/integers.h>
#include <kiln-std/library.h>

namespace std {
using namespace ::cuda::std;
}

#endif
