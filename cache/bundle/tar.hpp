#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "platform/file.hpp"

struct archive;

/// Streams of .tar.zst, through libarchive. Failures throw kiln::Error.
namespace kiln::cache {

/// The same members give the same bytes: no time, owner or host is recorded.
class TarWriter {
 public:
  explicit TarWriter(const platform::Path& path);

  void add(const std::string& name, std::string_view bytes);
  /// Until this call the file is not there, or is still the old one.
  void finish();

 private:
  void check(bool succeeded);

  platform::Path path_;
  platform::PendingFile file_;
  std::exception_ptr write_error_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

/// Only reads: nothing is ever made under a member's name.
class TarReader {
 public:
  struct Member {
    enum class Kind { file, folder, other };
    std::string name;
    Kind kind;
    std::uint64_t bytes;
  };

  explicit TarReader(const platform::Path& path);

  std::optional<Member> next();
  /// The contents of the member that next() last gave.
  std::string read(const Member& member);

 private:
  [[noreturn]] void fail() const;

  platform::Path path_;
  platform::Descriptor file_;
  std::string block_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace kiln::cache
