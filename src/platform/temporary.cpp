#include "platform/temporary.hpp"

#include <random>

#include "kiln/error.hpp"
#include "platform/system.hpp"
#include "platform/text.hpp"

namespace kiln::platform {

namespace fs = std::filesystem;

TemporaryFolder::TemporaryFolder() {
  std::error_code error;
  std::random_device random;
  // A container with a read-only root still has the second.
  for (const fs::path& parent : {fs::temp_directory_path(error), fs::path(is_windows ? "" : "/dev/shm")}) {
    path_ = fs::absolute(parent / text::cat("kiln-", random(), '-', random(), '-', random()), error);
    if (parent.empty() || !fs::create_directory(path_, error)) continue;
    fs::permissions(path_, fs::perms::owner_all, error);
    return;
  }
  throw Error(ErrorCode::bad_file, text::cat("cannot make a temporary folder; set ", is_windows ? "TMP" : "TMPDIR",
                                             " to a folder that can be written"));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace kiln::platform
