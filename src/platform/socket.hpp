#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "platform/file.hpp"

namespace kiln::platform {

/// A TCP connection whose whole life, from looking up the name on, has one deadline. It raises no SIGPIPE.
/// A failure throws std::runtime_error with the reason alone.
class Connection {
 public:
  Connection(const std::string& host, std::uint16_t port, std::chrono::milliseconds patience);

  void send(std::string_view bytes);
  /// At least one byte, at the start of `buffer`.
  std::string_view receive(std::span<char> buffer);

 private:
  void wait_for(short events) const;

  std::chrono::steady_clock::time_point deadline_;
  Descriptor socket_;
};

}  // namespace kiln::platform
