#include "platform/socket.hpp"

#include <future>
#include <stdexcept>
#include <thread>

#ifdef _WIN32
#include "platform/windows/sockets.hpp"
#else
#include "platform/posix/sockets.hpp"
#endif

namespace kiln::platform {
namespace {

using Clock = std::chrono::steady_clock;
using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

[[noreturn]] void fail_with(int error) { throw std::runtime_error(sockets::describe(error)); }

Addresses look_up(const std::string& host, std::uint16_t port, int flags) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = flags;
  addrinfo* found = nullptr;
  const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (error != 0 && flags != AI_NUMERICHOST) throw std::runtime_error(sockets::describe_look_up(error));
  return {found, ::freeaddrinfo};
}

// getaddrinfo has no time-out, and a dead name server holds it for many seconds. The thread of getaddrinfo_a would
// crash a host that is built with ThreadSanitizer.
Addresses resolve(const std::string& host, std::uint16_t port, Clock::time_point deadline) {
  if (Addresses numeric = look_up(host, port, AI_NUMERICHOST)) return numeric;
  std::packaged_task<Addresses()> task([=] { return look_up(host, port, 0); });
  std::future<Addresses> named = task.get_future();
  std::thread(std::move(task)).detach();
  if (named.wait_until(deadline) != std::future_status::ready) fail_with(sockets::timed_out);
  return named.get();
}

}  // namespace

struct Connection::Socket {
  explicit Socket(int family) : number(sockets::open(family)) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() {
    if (is_open()) sockets::close(number);
  }

  [[nodiscard]] bool is_open() const { return number != static_cast<sockets::Socket>(-1); }

  sockets::Socket number;
};

Connection::Connection(const std::string& host, std::uint16_t port, std::chrono::milliseconds patience)
    : deadline_(Clock::now() + patience) {
  sockets::start();
  const Addresses addresses = resolve(host, port, deadline_);
  int error = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    socket_.reset();
    socket_ = std::make_unique<Socket>(address->ai_family);
    const auto length = static_cast<socklen_t>(address->ai_addrlen);
    error = socket_->is_open() && ::connect(socket_->number, address->ai_addr, length) == 0 ? 0 : sockets::last_error();
    if (sockets::is_pending(error)) {
      wait_until_ready(true);
      socklen_t size = sizeof error;
      ::getsockopt(socket_->number, SOL_SOCKET, SO_ERROR, reinterpret_cast<char*>(&error), &size);
    }
    if (error == 0) return;
  }
  fail_with(error);
}

Connection::~Connection() = default;

void Connection::wait_until_ready(bool to_write) const {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now()).count();
    if (left <= 0) fail_with(sockets::timed_out);
    const int ready = sockets::wait(socket_->number, to_write, static_cast<int>(left));
    if (ready > 0) return;
    if (ready < 0 && !sockets::is_pending(sockets::last_error())) fail_with(sockets::last_error());
  }
}

void Connection::send(std::string_view bytes) {
  while (!bytes.empty()) {
    wait_until_ready(true);
    const auto count =
        ::send(socket_->number, bytes.data(), static_cast<sockets::Length>(bytes.size()), sockets::without_signal);
    if (count < 0 && !sockets::is_pending(sockets::last_error())) fail_with(sockets::last_error());
    if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

std::string_view Connection::receive(std::span<char> buffer) {
  for (;;) {
    wait_until_ready(false);
    const auto count = ::recv(socket_->number, buffer.data(), static_cast<sockets::Length>(buffer.size()), 0);
    if (count > 0) return {buffer.data(), static_cast<std::size_t>(count)};
    if (count == 0) fail_with(sockets::reset);
    if (!sockets::is_pending(sockets::last_error())) fail_with(sockets::last_error());
  }
}

}  // namespace kiln::platform
