#pragma once

#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
// clang-format off
#include <winsock2.h>
#include <windows.h>
// clang-format on

#include <string>

#include "platform/file.hpp"

namespace kiln::platform {

/// Absolute, and in the form that lifts the limit of 260 characters.
std::wstring long_path(const Path& path);

/// The text for one of Windows' error codes.
std::string reason_for(DWORD code);

/// What one of Windows' calls writes, where `call(buffer, size)` returns its length, or at least `size` if that is too
/// small.
template <class Call>
std::wstring text_from(const Call& call) {
  for (std::wstring text(MAX_PATH, L'\0');; text.resize(2 * text.size())) {
    const DWORD length = call(text.data(), static_cast<DWORD>(text.size()));
    if (length < text.size()) return text.substr(0, length);
  }
}

inline HANDLE handle_of(const Descriptor& file) { return reinterpret_cast<HANDLE>(file.get()); }

/// By default others may go on reading, writing, renaming and removing it, as on other systems.
Descriptor open_file(const Path& path, DWORD access, DWORD disposition, DWORD flags = 0,
                     DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE);

}  // namespace kiln::platform
