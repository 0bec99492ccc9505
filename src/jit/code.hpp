#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "cache/entry.hpp"
#include "target/target.hpp"

namespace kiln::jit {

/// What a compiler made of a request, apart from the bytes. It is stored as the attributes of the cache's entry.
struct CodeInfo {
  target::Target target{};
  int compiler = 0;
  std::string symbol{};  ///< empty if no entry was named and the source has several kernels, or none
  std::vector<std::size_t> parameter_bytes{};
  bool pdl = false;

  /// `name` and `capability` are there for people who list the cache.
  [[nodiscard]] cache::Attributes attributes(const std::string& name, int capability) const;

  /// Nothing if they are not a kernel's.
  static std::optional<CodeInfo> from(const cache::Attributes& attributes);
};

struct Code {
  CodeInfo info;
  std::string image;  ///< a cubin, or PTX
};

}  // namespace kiln::jit
