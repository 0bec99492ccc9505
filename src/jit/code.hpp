#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "cache/entry.hpp"
#include "target/target.hpp"

namespace kiln::jit {

struct KernelInfo {
  std::string symbol{};
  std::vector<std::size_t> parameter_bytes{};
  bool pdl = false;
  std::string entry{};  ///< the name that it was asked for by, if the code has several

  /// The entry; or "ns::function" if the symbol is that of a plain function; or the symbol.
  [[nodiscard]] std::string name() const;

  /// Such as "float*, int". Nothing unless the symbol can be demangled.
  [[nodiscard]] std::optional<std::string> parameter_types() const;
};

/// What a compiler made of a request, apart from the bytes. It is stored as the attributes of the cache's entry.
struct CodeInfo {
  target::Target target{};
  int compiler = 0;
  std::vector<KernelInfo> kernels{};  ///< an entry of the first release lists none if it has several
  std::string outside{};              ///< see source/outside.hpp

  /// The one kernel with this name or symbol, or null. Blanks do not count.
  [[nodiscard]] const KernelInfo* find(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> unique_names() const;  ///< those that find() knows

  /// `name` and `capability` are there for people who list the cache.
  [[nodiscard]] cache::Attributes attributes(const std::string& name, int capability) const;

  /// Nothing if they are not a kernel's.
  static std::optional<CodeInfo> from(const cache::Attributes& attributes);
};

struct Code {
  CodeInfo info;
  std::string image;  ///< a cubin, or PTX
  cache::Key key{};   ///< that it is stored under
};

/// The symbol of a variable such as "ns::table".
std::string symbol_of_variable(std::string_view name);

}  // namespace kiln::jit
