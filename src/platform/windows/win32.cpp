#include "platform/windows/win32.hpp"

#include "platform/text.hpp"

namespace kiln::platform {

std::wstring long_path(const Path& path) {
  const std::wstring given = path.empty() ? L"." : path.native();
  std::wstring full =
      text_from([&](wchar_t* out, DWORD size) { return GetFullPathNameW(given.c_str(), size, out, nullptr); });
  if (full.size() > 3 && full.ends_with(L'\\')) full.pop_back();
  if (full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

std::string reason_for(DWORD code) {
  std::wstring words(1024, L'\0');
  words.resize(FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, code, 0,
                              words.data(), static_cast<DWORD>(words.size()), nullptr));
  words.erase(words.find_last_not_of(L". \r\n") + 1);
  return words.empty() ? text::cat("error ", code) : Path(words).string();
}

Descriptor open_file(const Path& path, DWORD access, DWORD disposition, DWORD flags, DWORD sharing) {
  const std::wstring name = long_path(path);
  return Descriptor(reinterpret_cast<Descriptor::Number>(
      CreateFileW(name.c_str(), access, sharing, nullptr, disposition, flags, nullptr)));
}

}  // namespace kiln::platform
