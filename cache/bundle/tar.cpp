#include "cache/bundle/tar.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <cerrno>

#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::cache {
namespace {

constexpr const char* compression_level = "9";
constexpr std::size_t read_block_bytes = 64 << 10;

std::string_view reason(archive* stream) {
  const char* text = archive_error_string(stream);
  return text != nullptr ? text : "it ends too early";
}

// The finished file is renamed into place, which would replace a link or a device instead of writing to it.
platform::Path destination(const platform::Path& path) {
  platform::Path real = platform::real_path(path).value_or(path);
  if (const auto status = platform::status_of(real); status && status->kind != platform::FileStatus::Kind::file) {
    throw Error(ErrorCode::bad_file, text::cat("cannot write ", path, ": it is not a regular file; name one"));
  }
  return real;
}

}  // namespace

TarWriter::TarWriter(const platform::Path& path)
    : path_(destination(path)),
      file_(path_.parent_path(), platform::Access::by_umask),
      archive_(archive_write_new(), archive_write_free) {
  const auto write = [](archive*, void* context, const void* bytes, std::size_t size) -> la_ssize_t {
    auto& self = *static_cast<TarWriter*>(context);
    try {
      self.file_.write({static_cast<const char*>(bytes), size});
      return static_cast<la_ssize_t>(size);
    } catch (...) {
      self.write_error_ = std::current_exception();  // it must not unwind through C
      return -1;
    }
  };
  archive* stream = archive_.get();
  check(archive_write_set_format_ustar(stream) == ARCHIVE_OK && archive_write_add_filter_zstd(stream) == ARCHIVE_OK &&
        archive_write_set_filter_option(stream, "zstd", "compression-level", compression_level) == ARCHIVE_OK &&
        archive_write_set_bytes_in_last_block(stream, 1) == ARCHIVE_OK &&
        archive_write_open(stream, this, nullptr, write, nullptr) == ARCHIVE_OK);
}

void TarWriter::add(const std::string& name, std::string_view bytes) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(), archive_entry_free);
  const auto size = static_cast<la_ssize_t>(bytes.size());
  archive_entry_set_pathname(header.get(), name.c_str());
  archive_entry_set_filetype(header.get(), AE_IFREG);
  archive_entry_set_perm(header.get(), 0644);
  archive_entry_set_size(header.get(), size);
  check(archive_write_header(archive_.get(), header.get()) == ARCHIVE_OK &&
        archive_write_data(archive_.get(), bytes.data(), bytes.size()) == size);
}

void TarWriter::finish() {
  check(archive_write_close(archive_.get()) == ARCHIVE_OK);
  file_.publish(path_);
}

void TarWriter::check(bool succeeded) {
  if (write_error_) std::rethrow_exception(write_error_);
  if (!succeeded) throw Error(ErrorCode::bad_file, text::cat("cannot write ", path_, ": ", reason(archive_.get())));
}

TarReader::TarReader(const platform::Path& path)
    : path_(path), file_(platform::open_if_present(path)), archive_(archive_read_new(), archive_read_free) {
  if (!file_) throw Error(ErrorCode::bad_file, text::cat("cannot open ", path, ": there is no such file"));
  // Not by its descriptor, which a library with another C runtime would not know.
  const auto read = [](archive* stream, void* context, const void** bytes) -> la_ssize_t {
    auto& self = *static_cast<TarReader*>(context);
    *bytes = self.block_.data();
    try {
      return static_cast<la_ssize_t>(platform::read_some(self.file_, self.path_, self.block_));
    } catch (const Error& error) {
      archive_set_error(stream, EIO, "%s", error.what());
      return -1;
    }
  };
  block_.resize(read_block_bytes);
  archive* stream = archive_.get();
  if (archive_read_support_format_tar(stream) != ARCHIVE_OK || archive_read_support_filter_zstd(stream) != ARCHIVE_OK ||
      archive_read_open(stream, this, nullptr, read, nullptr) != ARCHIVE_OK) {
    fail();
  }
}

std::optional<TarReader::Member> TarReader::next() {
  archive_entry* header = nullptr;
  const int result = archive_read_next_header(archive_.get(), &header);
  // To tar, zeros are an empty archive.
  const bool is_bare = archive_filter_code(archive_.get(), 0) == ARCHIVE_FILTER_NONE;
  if (result == ARCHIVE_EOF && is_bare && archive_file_count(archive_.get()) == 0)
    throw Error(ErrorCode::bad_file,
                text::cat(path_, " is empty or all zeros, as an unfinished download is; copy it again"));
  if (result == ARCHIVE_EOF) return std::nullopt;
  if (result != ARCHIVE_OK) fail();

  const char* name = archive_entry_pathname(header);
  auto kind = Member::Kind::other;
  if (archive_entry_filetype(header) == AE_IFDIR) kind = Member::Kind::folder;
  if (archive_entry_filetype(header) == AE_IFREG && archive_entry_hardlink(header) == nullptr) {
    kind = Member::Kind::file;
  }
  return Member{name != nullptr ? name : "", kind, static_cast<std::uint64_t>(archive_entry_size(header))};
}

std::string TarReader::read(const Member& member) {
  std::string bytes(member.bytes, '\0');
  if (archive_read_data(archive_.get(), bytes.data(), bytes.size()) != static_cast<la_ssize_t>(bytes.size())) fail();
  return bytes;
}

void TarReader::fail() const {
  throw Error(ErrorCode::bad_file, text::cat(path_, " is not a whole .tar.zst bundle (", reason(archive_.get()),
                                             "); copy it again, or make one with `kiln cache export`"));
}

}  // namespace kiln::cache
