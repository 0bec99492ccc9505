// The few calls in which socket.cpp differs between systems.
#pragma once

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

namespace kiln::platform::sockets {

using Socket = int;
using Length = std::size_t;
inline constexpr int timed_out = ETIMEDOUT, reset = ECONNRESET, without_signal = MSG_NOSIGNAL;

inline void start() {}
inline Socket open(int family) { return ::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }
inline void close(Socket socket) { ::close(socket); }
inline int last_error() { return errno; }
inline bool is_pending(int error) { return error == EINPROGRESS || error == EINTR || error == EAGAIN; }
inline std::string describe(int error) { return std::generic_category().message(error); }
inline std::string describe_look_up(int error) { return ::gai_strerror(error); }

/// Above 0 if it is ready or has failed, and 0 after the time.
inline int wait(Socket socket, bool to_write, int milliseconds) {
  pollfd watched{.fd = socket, .events = static_cast<short>(to_write ? POLLOUT : POLLIN), .revents = 0};
  return ::poll(&watched, 1, milliseconds);
}

}  // namespace kiln::platform::sockets
