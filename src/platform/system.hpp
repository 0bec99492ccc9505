// What differs between Windows and the other systems, where a name or a constant says it.
#pragma once

#include <cstdint>
#include <string_view>

#ifdef _MSC_VER
#include <intrin.h>
#define KILN_CALLER_ADDRESS() _ReturnAddress()
#else
#define KILN_CALLER_ADDRESS() __builtin_return_address(0)
#endif

namespace kiln::platform {

#ifdef _WIN32
inline constexpr bool is_windows = true;
#else
inline constexpr bool is_windows = false;
#endif

/// The characters that end a folder's name in a path.
inline constexpr std::string_view separators = is_windows ? "/\\" : "/";

/// A folder that cannot exist.
inline constexpr std::string_view no_folder = is_windows ? "/*/" : "/dev/null/";

/// The variable below whose folder the cache lies by default.
inline constexpr std::string_view home_variable = is_windows ? "LOCALAPPDATA" : "HOME";

/// The ends of a library's file name, as ggml has them.
inline constexpr std::string_view library_prefix = is_windows ? "" : "lib",
                                  library_suffix = is_windows ? ".dll" : ".so";

/// The backend's folder below Ollama's lib/ollama. Ollama prefers the last by name of those with "cuda" in it.
inline constexpr std::string_view ollama_folder = "kiln_cuda";

/// Whether a * b passes 63 bits and a sign. Otherwise it is left in `product`.
inline bool overflows(std::int64_t a, std::int64_t b, std::int64_t& product) {
#ifdef _MSC_VER
  std::int64_t high = 0;
  product = _mul128(a, b, &high);
  return high != product >> 63;
#else
  return __builtin_mul_overflow(a, b, &product);
#endif
}

}  // namespace kiln::platform
