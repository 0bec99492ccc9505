#include "platform/temporary.hpp"

#include <random>

#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::platform {

namespace fs = std::filesystem;

TemporaryFolder::TemporaryFolder() {
  std::error_code error;
  std::random_device random;
  fs::path parent = fs::temp_directory_path(error);
  if (!error) parent = fs::absolute(parent, error);
  path_ = parent / text::cat("kiln-", random(), '-', random(), '-', random());
  if (error || !fs::create_directory(path_, error)) {
    throw Error(ErrorCode::bad_file, text::cat("cannot make a temporary folder: ", error.message(),
                                               "; set TMPDIR to a folder that can be written"));
  }
  fs::permissions(path_, fs::perms::owner_all, error);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace kiln::platform
