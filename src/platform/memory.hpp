#pragma once

#include <cstddef>
#include <optional>

namespace kiln::platform {

/// The bytes that the system could give a program without swapping, those of its page cache included.
std::optional<std::size_t> available_memory();

}  // namespace kiln::platform
