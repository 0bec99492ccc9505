#include "platform/socket.hpp"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <future>
#include <memory>
#include <stdexcept>
#include <system_error>
#include <thread>

namespace kiln::platform {
namespace {

using Clock = std::chrono::steady_clock;
using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

[[noreturn]] void fail_with(int error) { throw std::runtime_error(std::generic_category().message(error)); }

Addresses look_up(const std::string& host, std::uint16_t port, int flags) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = flags;
  addrinfo* found = nullptr;
  const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (error != 0 && flags != AI_NUMERICHOST) throw std::runtime_error(::gai_strerror(error));
  return {found, ::freeaddrinfo};
}

// getaddrinfo has no time-out, and a dead name server holds it for many seconds. The thread of getaddrinfo_a would
// crash a host that is built with ThreadSanitizer.
Addresses resolve(const std::string& host, std::uint16_t port, Clock::time_point deadline) {
  if (Addresses numeric = look_up(host, port, AI_NUMERICHOST)) return numeric;
  std::packaged_task<Addresses()> task([=] { return look_up(host, port, 0); });
  std::future<Addresses> named = task.get_future();
  std::thread(std::move(task)).detach();
  if (named.wait_until(deadline) != std::future_status::ready) fail_with(ETIMEDOUT);
  return named.get();
}

}  // namespace

Connection::Connection(const std::string& host, std::uint16_t port, std::chrono::milliseconds patience)
    : deadline_(Clock::now() + patience) {
  const Addresses addresses = resolve(host, port, deadline_);
  int error = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    socket_ = Descriptor(::socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    error = socket_ && ::connect(socket_.get(), address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      wait_for(POLLOUT);
      socklen_t size = sizeof error;
      ::getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    }
    if (error == 0) return;
  }
  fail_with(error);
}

void Connection::wait_for(short events) const {
  pollfd watched{.fd = socket_.get(), .events = events, .revents = 0};
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now()).count();
    if (left <= 0) fail_with(ETIMEDOUT);
    const int ready = ::poll(&watched, 1, static_cast<int>(left));
    if (ready > 0) return;
    if (ready < 0 && errno != EINTR) fail_with(errno);
  }
}

void Connection::send(std::string_view bytes) {
  while (!bytes.empty()) {
    wait_for(POLLOUT);
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR && errno != EAGAIN) fail_with(errno);
    if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

std::string_view Connection::receive(std::span<char> buffer) {
  for (;;) {
    wait_for(POLLIN);
    const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (count > 0) return {buffer.data(), static_cast<std::size_t>(count)};
    if (count == 0) fail_with(ECONNRESET);
    if (errno != EINTR && errno != EAGAIN) fail_with(errno);
  }
}

}  // namespace kiln::platform
