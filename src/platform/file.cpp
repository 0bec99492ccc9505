// The part of file.hpp that is the same on every system.
#include "platform/file.hpp"

#include <random>

#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::platform {
namespace {

constexpr std::string_view pending_prefix = ".kiln-";
constexpr std::string_view pending_suffix = ".tmp";

std::string read_all(const Descriptor& file, const Path& path, std::uint64_t max_bytes) {
  const std::uint64_t size = size_of(file, path);
  if (size > max_bytes) {
    throw Error(ErrorCode::bad_file,
                text::cat("cannot read ", path, ": it has ", size, " bytes, and the limit is ", max_bytes));
  }
  std::string bytes(size, '\0');
  std::size_t done = 0;
  for (std::size_t count = 1; done < size && count > 0; done += count)
    count = read_some(file, path, std::span(bytes).subspan(done));
  bytes.resize(done);
  return bytes;
}

}  // namespace

Descriptor open_existing(const Path& path) {
  Descriptor file = open_if_present(path);
  if (!file) fail("open", path);
  return file;
}

// Random, since process numbers repeat among the hosts and containers that share a folder.
std::string PendingFile::unique_name() {
  std::random_device random;
  return text::cat(pending_prefix, random(), '-', random(), '-', random(), pending_suffix);
}

std::string read_file(const Path& path, std::uint64_t max_bytes) {
  return read_all(open_existing(path), path, max_bytes);
}

std::optional<std::string> read_file_if_present(const Path& path, std::uint64_t max_bytes) {
  const Descriptor file = open_if_present(path);
  if (!file) return std::nullopt;
  return read_all(file, path, max_bytes);
}

PendingFile::~PendingFile() {
  if (!path_.empty()) remove_file(path_);
}

void PendingFile::write(std::string_view bytes) { write_all(file_, path_.parent_path(), bytes); }

bool PendingFile::is_pending_name(std::string_view name) {
  return name.starts_with(pending_prefix) && name.ends_with(pending_suffix);
}

void publish_file(const Path& path, std::string_view bytes, Access access) {
  PendingFile file(path.parent_path(), access);
  file.write(bytes);
  file.publish(path);
}

// Device and inode are left out: they differ each time that an image is mounted.
std::optional<std::string> file_identity(const Path& path) {
  const auto real = real_path(path);
  const auto info = real ? status_of(*real) : std::nullopt;
  if (!info) return std::nullopt;
  return text::cat(*real, ':', info->bytes, ':', info->modified.time_since_epoch().count());
}

}  // namespace kiln::platform
