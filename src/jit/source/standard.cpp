#include "jit/source/standard.hpp"

#include "jit/embedded.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using text::cat;

/// Each C header, and the file of kernels-src/kiln-std that stands for it and for its C++ twin.
constexpr std::pair<std::string_view, std::string_view> c_headers[] = {
    {"assert", "library"}, {"float", "floats"},    {"inttypes", "conversions"}, {"limits", "integers"},
    {"math", "math"},      {"stdbool", "library"}, {"stddef", "library"},       {"stdint", "integers"},
    {"stdio", "library"},  {"stdlib", "library"},  {"string", "library"}};

/// Those that libcu++ has under cuda/std.
constexpr std::string_view cpp_headers =
    "array atomic bit bitset chrono complex concepts expected functional initializer_list iterator mdspan "
    "memory numbers numeric optional ratio span tuple type_traits utility variant";

std::map<std::string, std::string> make_headers() {
  std::map<std::string, std::string> headers;
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.name.starts_with("kiln-std/")) headers.emplace(file.name, file.text);
  }
  for (const auto& [name, file] : c_headers)
    headers[cat(name, ".h")] = headers[cat('c', name)] = cat("#include <kiln-std/", file, ".h>\n");
  for (const std::string_view name : text::split(cpp_headers, ' '))
    headers[std::string(name)] = cat("#include <cuda/std/", name, ">\n#include <kiln-std/libcudacxx.h>\n");
  headers["limits"] = "#include <kiln-std/numeric_limits.h>\n";
  headers["cstddef"] = "#include <kiln-std/byte.h>\n";
  headers["new"] = "#include <kiln-std/library.h>\n";
  headers["algorithm"] = "#include <kiln-std/algorithm.h>\n";
  return headers;
}

}  // namespace

const std::map<std::string, std::string>& standard_headers() {
  static const auto* const headers = new auto(make_headers());  // never destroyed: a compile may outlast main()
  return *headers;
}

}  // namespace kiln::jit
