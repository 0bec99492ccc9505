// What a kernel reads through the toolkit. The key cannot cover that, since a hit needs no toolkit, so each entry
// carries a list of it, which a hit is checked against. docs/cache-format.md gives the format.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "jit/source/sources.hpp"

namespace kiln::jit {

using Toolkit = std::vector<std::filesystem::path>;  ///< the folders of its headers; none if it is not installed

/// The names that only `whole` searches for: those under which one of the user's files would replace the toolkit's.
std::vector<std::string> names_searched_outside(const Sources& own, const Sources& whole);

/// `whole` is `own.with_toolkit(toolkit)`. Empty if the two have the same files.
std::string list_outside(const Sources& own, const Sources& whole, const Toolkit& toolkit);

/// The name of something that has changed since `list` was made, or nothing. A header that the toolkit lacks has not.
std::string changed_outside(std::string_view list, const Sources& own, const Toolkit& toolkit);

/// Every path whose file decides `own` or that answer, whether or not it exists. Nothing if a whole folder does.
std::optional<std::vector<std::string>> paths_behind(std::string_view list, Sources own, const Toolkit& toolkit);

}  // namespace kiln::jit
