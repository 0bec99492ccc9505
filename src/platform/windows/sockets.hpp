// The few calls in which socket.cpp differs between systems.
#pragma once

#include "platform/windows/win32.hpp"
// It needs winsock2.h before it.
#include <ws2tcpip.h>

namespace kiln::platform::sockets {

using Socket = SOCKET;
using Length = int;
inline constexpr int timed_out = WSAETIMEDOUT, reset = WSAECONNRESET, without_signal = 0;

inline void start() {
  static WSADATA data;
  [[maybe_unused]] static const int started = WSAStartup(MAKEWORD(2, 2), &data);
}

inline Socket open(int family) {
  const Socket socket =
      WSASocketW(family, SOCK_STREAM, 0, nullptr, 0, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
  u_long on = 1;
  if (socket != INVALID_SOCKET) ioctlsocket(socket, static_cast<long>(FIONBIO), &on);
  return socket;
}

inline void close(Socket socket) { closesocket(socket); }
inline int last_error() { return WSAGetLastError(); }
inline bool is_pending(int error) { return error == WSAEWOULDBLOCK || error == WSAEINTR; }
inline std::string describe(int error) { return reason_for(static_cast<DWORD>(error)); }
inline std::string describe_look_up(int error) { return describe(error); }

/// Above 0 if it is ready or has failed, and 0 after the time. WSAPoll misses a refused connection on older systems.
inline int wait(Socket socket, bool to_write, int milliseconds) {
  fd_set ready{1, {socket}}, failed = ready;
  timeval time{milliseconds / 1000, milliseconds % 1000 * 1000};
  return select(0, to_write ? nullptr : &ready, to_write ? &ready : nullptr, &failed, &time);
}

}  // namespace kiln::platform::sockets
