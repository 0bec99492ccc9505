#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace kiln::platform {

/// A TCP connection whose whole life, from looking up the name on, has one deadline. It raises no SIGPIPE.
/// A failure throws std::runtime_error with the reason alone.
class Connection {
 public:
  Connection(const std::string& host, std::uint16_t port, std::chrono::milliseconds patience);
  ~Connection();

  void send(std::string_view bytes);
  /// At least one byte, at the start of `buffer`.
  std::string_view receive(std::span<char> buffer);

 private:
  struct Socket;

  void wait_until_ready(bool to_write) const;

  std::chrono::steady_clock::time_point deadline_;
  std::unique_ptr<Socket> socket_;
};

}  // namespace kiln::platform
