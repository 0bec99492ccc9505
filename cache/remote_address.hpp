#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::cache {

struct RemoteAddress {
  std::string host;
  std::uint16_t port = 6379;
  unsigned database = 0;
  std::string user;
  std::string password;

  /// Reads redis://[[USER:]PASSWORD@]HOST[:PORT][/DATABASE]. Throws kiln::Error, which quotes none of the text.
  static RemoteAddress parse(std::string_view url);

  /// The URL without user and password: the only form that may be shown.
  [[nodiscard]] std::string display() const;
};

}  // namespace kiln::cache
