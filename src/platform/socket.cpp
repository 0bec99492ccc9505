#include "platform/socket.hpp"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <memory>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <tuple>

namespace kiln::platform {
namespace {

using Clock = std::chrono::steady_clock;
using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

[[noreturn]] void fail_with(int error) { throw std::runtime_error(std::generic_category().message(error)); }

struct Lookup {
  std::string host;
  std::string port;
  addrinfo hints{};
  gaicb request{};
};

// getaddrinfo has no time-out, and a dead name server holds it for many seconds.
int look_up_name(std::unique_ptr<Lookup> lookup, Clock::time_point deadline, addrinfo** found) {
  gaicb* request = &lookup->request;
  request->ar_name = lookup->host.c_str();
  request->ar_service = lookup->port.c_str();
  request->ar_request = &lookup->hints;
  if (const int error = ::getaddrinfo_a(GAI_NOWAIT, &request, 1, nullptr); error != 0) return error;
  while (::gai_error(request) == EAI_INPROGRESS) {
    if (Clock::now() >= deadline) {
      std::ignore = lookup.release();  // the C library's thread will still write to it
      fail_with(ETIMEDOUT);
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  ::gai_cancel(request);  // takes the resolver's lock, so its thread is done with the request
  *found = request->ar_result;
  return ::gai_error(request);
}

Addresses resolve(const std::string& host, std::uint16_t port, Clock::time_point deadline) {
  auto lookup = std::make_unique<Lookup>(Lookup{.host = host, .port = std::to_string(port)});
  lookup->hints.ai_socktype = SOCK_STREAM;
  addrinfo numeric = lookup->hints;
  numeric.ai_flags = AI_NUMERICHOST;
  addrinfo* found = nullptr;
  int error = ::getaddrinfo(host.c_str(), lookup->port.c_str(), &numeric, &found);
  if (error != 0) error = look_up_name(std::move(lookup), deadline, &found);
  if (error != 0) throw std::runtime_error(::gai_strerror(error));
  return {found, ::freeaddrinfo};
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
