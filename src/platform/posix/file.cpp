#include "platform/file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <system_error>
#include <tuple>

#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::platform {
namespace {

struct stat stat_of(const Descriptor& file, const Path& path) {
  struct stat info {};
  if (::fstat(file.get(), &info) != 0) fail("read", path);
  return info;
}

std::chrono::system_clock::time_point time_of(const timespec& time) {
  using namespace std::chrono;
  return system_clock::time_point(
      duration_cast<system_clock::duration>(seconds(time.tv_sec) + nanoseconds(time.tv_nsec)));
}

// A write past `ulimit -f` would not fail but kill the host, with SIGXFSZ.
bool exceeds_size_limit(const Descriptor& file, const Path& path, std::size_t more) {
  rlimit limit{};
  return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
         static_cast<rlim_t>(stat_of(file, path).st_size) + more > limit.rlim_cur;
}

// What root makes in a user's cache, as under sudo, must stay that user's to read and remove.
std::optional<struct stat> other_owner_of(const Path& folder) {
  struct stat info {};
  if (::geteuid() != 0 || ::stat(folder.empty() ? "." : folder.c_str(), &info) != 0 || info.st_uid == 0) return {};
  return info;
}

void give_to(const struct stat& owner, const Descriptor& made) {
  std::ignore = ::fchown(made.get(), owner.st_uid, owner.st_gid);
}

}  // namespace

Path path_of(std::string_view text) { return text; }

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

void fail(std::string_view action, const Path& path) {
  const std::string reason = std::generic_category().message(errno);
  throw Error(ErrorCode::bad_file, text::cat("cannot ", action, ' ', path, ": ", reason));
}

Descriptor open_if_present(const Path& path) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) {
    if (errno == ENOENT || errno == ENOTDIR || errno == ESTALE) return file;
    fail("open", path);
  }
  if (const auto mode = stat_of(file, path).st_mode; !S_ISREG(mode)) {
    throw Error(ErrorCode::bad_file,
                text::cat("cannot read ", path, S_ISDIR(mode) ? ": it is a folder" : ": it is not a regular file"));
  }
  return file;
}

std::uint64_t size_of(const Descriptor& file, const Path& path) {
  return static_cast<std::uint64_t>(stat_of(file, path).st_size);
}

std::size_t read_some(const Descriptor& file, const Path& path, std::span<char> buffer) {
  while (true) {
    const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno != EINTR) fail("read", path);
  }
}

void write_all(const Descriptor& file, const Path& path, std::string_view bytes) {
  if (exceeds_size_limit(file, path, bytes.size())) {
    errno = EFBIG;
    fail("write to", path);
  }
  while (!bytes.empty()) {
    const ssize_t count = ::write(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail("write to", path);
    if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

void append_lines(const Path& path, std::string_view lines) {
  const Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file) fail("write to", path);
  const off_t size = stat_of(file, path).st_size;
  char last = '\n';
  const bool is_torn = !lines.empty() && size > 0 && ::pread(file.get(), &last, 1, size - 1) == 1 && last != '\n';
  write_all(file, path, text::cat(is_torn ? "\n" : "", lines));
}

void overwrite_file(const Path& path, std::string_view bytes, Access access) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (!file) return publish_file(path, bytes, access);
  write_all(file, path, bytes);
  if (::ftruncate(file.get(), static_cast<off_t>(bytes.size())) != 0) fail("write to", path);
}

PendingFile::PendingFile(const Path& folder, Access access)
    : path_(folder / unique_name()),
      file_(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, access == Access::by_umask ? 0666 : 0600)) {
  if (!file_) fail("write to", folder.empty() ? Path(".") : folder);
  if (access == Access::everyone) ::fchmod(file_.get(), 0644);
  if (const auto owner = other_owner_of(folder); owner && access != Access::by_umask) give_to(*owner, file_);
}

void PendingFile::publish(const Path& path) {
  // A network file system reports a full disk only on closing.
  if (file_ && ::close(file_.release()) != 0 && errno != EINTR) fail("write", path);
  if (::rename(path_.c_str(), path.c_str()) != 0) fail("write", path);
  path_.clear();
}

void make_folders(const Path& path, Access access) {
  const auto make = [&] { return ::mkdir(path.c_str(), access == Access::owner ? 0700 : 0777) == 0; };
  bool made = make();
  if (!made && errno == ENOENT && path.has_relative_path() && path.has_parent_path()) {
    make_folders(path.parent_path(), access);
    made = make();
  }
  if (!made && errno != EEXIST) fail("make the folder", path);
  if (made && access == Access::everyone) ::chmod(path.c_str(), 0755);
  if (const auto owner = made && access != Access::by_umask ? other_owner_of(path.parent_path()) : std::nullopt)
    give_to(*owner, Descriptor(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)));
}

std::vector<std::string> list_folder(const Path& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
  if (!folder) {
    if (errno == ENOENT || errno == ENOTDIR || errno == ESTALE) return {};
    fail("list", path);
  }
  std::vector<std::string> names;
  while (const dirent* item = ::readdir(folder.get())) {
    const std::string_view name = item->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

std::optional<FileStatus> status_of(const Path& path) noexcept {
  struct stat info {};
  if (::lstat(path.c_str(), &info) != 0) return std::nullopt;
  FileStatus result;
  if (S_ISREG(info.st_mode)) result.kind = FileStatus::Kind::file;
  if (S_ISDIR(info.st_mode)) result.kind = FileStatus::Kind::folder;
  result.bytes = static_cast<std::uint64_t>(info.st_size);
  result.modified = time_of(info.st_mtim);
  result.readable_by_everyone = (info.st_mode & S_IROTH) != 0;
  return result;
}

std::optional<FileStamp> stamp_of(const std::string& path) noexcept {
  struct stat info {};
  if (::stat(path.c_str(), &info) != 0) return std::nullopt;
  return FileStamp{info.st_ino, static_cast<std::uint64_t>(info.st_size), time_of(info.st_ctim)};
}

std::optional<Path> real_path(const Path& path) {
  std::error_code error;
  // Most paths that are asked for are missing, and one call tells that.
  Path real = stamp_of(path.native()) ? std::filesystem::canonical(path, error) : Path();
  return real.empty() ? std::nullopt : std::optional(std::move(real));
}

std::optional<std::string> narrow_name(const std::string& path) { return path; }

void touch(const Path& path) noexcept { ::utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW); }

void open_to_everyone(const Path& path) {
  struct stat info {};
  if (::stat(path.c_str(), &info) != 0) return;
  const mode_t wanted = S_ISDIR(info.st_mode) ? 0055 : 0044;
  if ((info.st_mode & wanted) == wanted) return;
  if (::chmod(path.c_str(), (info.st_mode & 07777) | wanted) != 0 && errno != ENOENT) fail("share", path);
}

bool can_write(const Path& path) noexcept { return ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0; }

bool remove_file(const Path& path) noexcept { return ::unlink(path.c_str()) == 0; }

bool remove_folder_if_empty(const Path& path) noexcept { return ::rmdir(path.c_str()) == 0; }

MappedFile::MappedFile(const Path& path) {
  const Descriptor file = open_existing(path);
  const auto size = static_cast<std::size_t>(stat_of(file, path).st_size);
  if (size == 0) return;
  const void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) fail("map", path);
  bytes_ = {static_cast<const std::byte*>(address), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

}  // namespace kiln::platform
