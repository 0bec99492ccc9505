// New files take their folder's access list, which in a user's profile is private. So Access decides nothing here.
#include "platform/file.hpp"

#include <algorithm>
#include <memory>

#include "kiln/error.hpp"
#include "platform/text.hpp"
#include "platform/windows/win32.hpp"

namespace kiln::platform {
namespace {

constexpr std::size_t most_at_once = 1 << 30;

bool is_missing(DWORD code) {
  return code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND || code == ERROR_INVALID_NAME ||
         code == ERROR_DIRECTORY || code == ERROR_DELETE_PENDING;
}

std::uint64_t joined(DWORD high, DWORD low) { return std::uint64_t{high} << 32U | low; }

/// From tenths of a microsecond since 1601.
std::chrono::system_clock::time_point time_of(std::uint64_t ticks) {
  using namespace std::chrono;
  constexpr std::int64_t ticks_to_1970 = 116'444'736'000'000'000;
  const duration<std::int64_t, std::ratio<1, 10'000'000>> since(static_cast<std::int64_t>(ticks) - ticks_to_1970);
  return system_clock::time_point(duration_cast<system_clock::duration>(since));
}

Descriptor open_to_ask(const Path& path) {
  return open_file(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
}

/// The inverse of long_path().
std::wstring without_prefix(const std::wstring& path) {
  if (path.starts_with(LR"(\\?\UNC\)")) return LR"(\\)" + path.substr(8);
  return path.starts_with(LR"(\\?\)") ? path.substr(4) : path;
}

bool move_file(const Path& from, const Path& to) {
  return MoveFileExW(long_path(from).c_str(), long_path(to).c_str(), MOVEFILE_REPLACE_EXISTING) != 0;
}

}  // namespace

// What is not UTF-8 becomes replacement characters, and so a name that no file has.
Path path_of(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), wide.data(),
                                  static_cast<int>(wide.size())));
  return wide;
}

Descriptor::~Descriptor() {
  const DWORD reason = GetLastError();
  if (*this) CloseHandle(handle_of(*this));
  SetLastError(reason);
}

void fail(std::string_view action, const Path& path) {
  const std::string reason = reason_for(GetLastError());
  throw Error(ErrorCode::bad_file, text::cat("cannot ", action, ' ', path, ": ", reason));
}

Descriptor open_if_present(const Path& path) {
  Descriptor file = open_file(path, GENERIC_READ, OPEN_EXISTING);
  const DWORD reason = GetLastError();
  if (file && GetFileType(handle_of(file)) != FILE_TYPE_DISK)
    throw Error(ErrorCode::bad_file, text::cat("cannot read ", path, ": it is not a regular file"));
  if (file || is_missing(reason)) return file;
  const auto status = status_of(path);
  if (status && status->kind == FileStatus::Kind::folder)
    throw Error(ErrorCode::bad_file, text::cat("cannot read ", path, ": it is a folder"));
  // A file that was removed while another process had it open keeps its name, and denies every access.
  const bool is_being_removed = !status && reason == ERROR_ACCESS_DENIED && status_of(path.parent_path());
  SetLastError(is_being_removed ? ERROR_FILE_NOT_FOUND : reason);
  if (!is_being_removed) fail("open", path);
  return file;
}

std::uint64_t size_of(const Descriptor& file, const Path& path) {
  LARGE_INTEGER size{};
  if (GetFileSizeEx(handle_of(file), &size) == 0) fail("read", path);
  return static_cast<std::uint64_t>(size.QuadPart);
}

std::size_t read_some(const Descriptor& file, const Path& path, std::span<char> buffer) {
  DWORD count = 0;
  if (ReadFile(handle_of(file), buffer.data(), static_cast<DWORD>(std::min(buffer.size(), most_at_once)), &count,
               nullptr) == 0)
    fail("read", path);
  return count;
}

void write_all(const Descriptor& file, const Path& path, std::string_view bytes) {
  for (DWORD count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    if (WriteFile(handle_of(file), bytes.data(), static_cast<DWORD>(std::min(bytes.size(), most_at_once)), &count,
                  nullptr) == 0)
      fail("write to", path);
  }
}

void append_lines(const Path& path, std::string_view lines) {
  const Descriptor file = open_file(path, FILE_READ_DATA | FILE_READ_ATTRIBUTES | FILE_APPEND_DATA, OPEN_ALWAYS);
  if (!file) fail("write to", path);
  LARGE_INTEGER back{};
  back.QuadPart = -1;
  char last = '\n';
  if (!lines.empty() && SetFilePointerEx(handle_of(file), back, nullptr, FILE_END) != 0)
    read_some(file, path, {&last, 1});
  write_all(file, path, text::cat(last != '\n' ? "\n" : "", lines));
}

void overwrite_file(const Path& path, std::string_view bytes, Access access) {
  const Descriptor file = open_file(path, GENERIC_WRITE, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  if (!file) return publish_file(path, bytes, access);
  write_all(file, path, bytes);
  if (SetEndOfFile(handle_of(file)) == 0) fail("write to", path);
}

PendingFile::PendingFile(const Path& folder, Access /*access*/)
    : path_(folder / unique_name()), file_(open_file(path_, GENERIC_WRITE, CREATE_NEW)) {
  if (!file_) fail("write to", folder.empty() ? Path(".") : folder);
}

// A file that is open cannot be replaced, but it can be moved aside. A virus scanner may forbid even that for a moment.
void PendingFile::publish(const Path& path) {
  constexpr int attempts = 8;
  file_ = Descriptor();
  for (int attempt = 0; !move_file(path_, path); ++attempt) {
    const DWORD reason = GetLastError();
    const auto old = status_of(path);
    const bool may_pass = (reason == ERROR_ACCESS_DENIED || reason == ERROR_SHARING_VIOLATION) &&
                          (!old || old->kind != FileStatus::Kind::folder);
    SetLastError(reason);
    if (!may_pass || attempt == attempts) fail("write", path);
    const Path aside = path_.parent_path() / unique_name();
    move_file(path, aside) ? void(remove_file(aside)) : Sleep(1U << attempt);
  }
  path_.clear();
}

void make_folders(const Path& path, Access access) {
  const auto make = [&] {
    return CreateDirectoryW(long_path(path).c_str(), nullptr) != 0 || GetLastError() == ERROR_ALREADY_EXISTS;
  };
  if (!path.has_relative_path() || make()) return;
  if (GetLastError() == ERROR_PATH_NOT_FOUND && path.has_parent_path()) {
    make_folders(path.parent_path(), access);
    if (make()) return;
  }
  const DWORD reason = GetLastError();
  if (status_of(path)) return;  // in a folder that cannot be written, access is denied even for one that is there
  SetLastError(reason);
  fail("make the folder", path);
}

std::vector<std::string> list_folder(const Path& path) {
  WIN32_FIND_DATAW item{};
  const HANDLE search = FindFirstFileW(long_path(path / "*").c_str(), &item);
  if (search == INVALID_HANDLE_VALUE) {
    if (is_missing(GetLastError())) return {};
    fail("list", path);
  }
  const std::unique_ptr<void, decltype(&FindClose)> owner(search, FindClose);
  std::vector<std::string> names;
  do {
    const std::wstring_view name = item.cFileName;
    if (name != L"." && name != L"..") names.push_back(Path(name).string());
  } while (FindNextFileW(search, &item) != 0);
  return names;
}

std::optional<FileStatus> status_of(const Path& path) noexcept {
  const Descriptor file =
      open_file(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT);
  BY_HANDLE_FILE_INFORMATION info{};
  if (!file || GetFileInformationByHandle(handle_of(file), &info) == 0) return std::nullopt;
  // A file in OneDrive is a reparse point too, but stands for no other.
  FILE_ATTRIBUTE_TAG_INFO tag{};
  const bool is_link = (info.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
                       GetFileInformationByHandleEx(handle_of(file), FileAttributeTagInfo, &tag, sizeof tag) != 0 &&
                       IsReparseTagNameSurrogate(tag.ReparseTag);
  const bool is_folder = (info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  return FileStatus{
      .kind = is_link     ? FileStatus::Kind::other
              : is_folder ? FileStatus::Kind::folder
                          : FileStatus::Kind::file,
      .bytes = joined(info.nFileSizeHigh, info.nFileSizeLow),
      .modified = time_of(joined(info.ftLastWriteTime.dwHighDateTime, info.ftLastWriteTime.dwLowDateTime)),
      .readable_by_everyone = true};
}

std::optional<FileStamp> stamp_of(const std::string& path) noexcept {
  const Descriptor file = open_to_ask(path_of(path));
  BY_HANDLE_FILE_INFORMATION info{};
  FILE_BASIC_INFO times{};
  if (!file || GetFileInformationByHandle(handle_of(file), &info) == 0 ||
      GetFileInformationByHandleEx(handle_of(file), FileBasicInfo, &times, sizeof times) == 0) {
    return std::nullopt;
  }
  return FileStamp{
      joined(info.nFileIndexHigh, info.nFileIndexLow), joined(info.nFileSizeHigh, info.nFileSizeLow),
      time_of(std::max(times.ChangeTime.QuadPart, times.LastWriteTime.QuadPart))};  // FAT has only the second
}

std::optional<Path> real_path(const Path& path) {
  const Descriptor file = open_to_ask(path);
  if (!file) return std::nullopt;
  std::wstring real =
      text_from([&](wchar_t* out, DWORD size) { return GetFinalPathNameByHandleW(handle_of(file), out, size, 0); });
  if (real.empty()) real = long_path(path);  // some RAM disks cannot say
  return without_prefix(real);
}

std::optional<std::string> narrow_name(const std::string& path) {
  constexpr std::size_t longest = 180;  // it leaves room for the names below a folder
  const auto is_narrow = [](std::string_view name) {
    return name.size() <= longest && std::ranges::all_of(name, [](char c) { return c > 0; });
  };
  if (is_narrow(path)) return path;
  const std::wstring whole = long_path(path_of(path));
  const std::wstring brief =
      text_from([&](wchar_t* out, DWORD size) { return GetShortPathNameW(whole.c_str(), out, size); });
  const std::string name = Path(without_prefix(brief)).generic_string();
  return !name.empty() && is_narrow(name) ? std::optional(name) : std::nullopt;
}

void touch(const Path& path) noexcept {
  FILETIME now{};
  GetSystemTimeAsFileTime(&now);
  const Descriptor file = open_file(path, FILE_WRITE_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  if (file) SetFileTime(handle_of(file), nullptr, nullptr, &now);
}

void open_to_everyone(const Path& /*path*/) {}

bool can_write(const Path& path) noexcept {
  return static_cast<bool>(open_file(path, FILE_WRITE_DATA, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS));
}

bool remove_file(const Path& path) noexcept { return DeleteFileW(long_path(path).c_str()) != 0; }

bool remove_folder_if_empty(const Path& path) noexcept { return RemoveDirectoryW(long_path(path).c_str()) != 0; }

MappedFile::MappedFile(const Path& path) {
  const Descriptor file = open_existing(path);
  const std::uint64_t size = size_of(file, path);
  if (size == 0) return;
  const std::unique_ptr<void, decltype(&CloseHandle)> mapping(
      CreateFileMappingW(handle_of(file), nullptr, PAGE_READONLY, 0, 0, nullptr), CloseHandle);
  const void* address = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0) : nullptr;
  if (address == nullptr) fail("map", path);
  bytes_ = {static_cast<const std::byte*>(address), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
}

}  // namespace kiln::platform
