#pragma once

#include <stdexcept>
#include <string>

#include "kiln/export.h"

namespace kiln {

enum class ErrorCode {
  invalid_argument,
  refused,      ///< no candidate passes the gate
  no_compiler,  ///< no installed NVRTC serves this GPU
  compile_failed,
  not_cached,  ///< a miss while compiling is turned off
  no_driver,
  no_device,
  out_of_memory,
  launch_failed,
  driver_failed,
  bad_file,
};

/// The one exception that kiln throws. what() says what was asked, what stood in the way and what to do.
class KILN_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace kiln
