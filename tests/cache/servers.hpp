#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>

#include <optional>
#include <thread>

#include "platform/child.hpp"
#include "platform/process.hpp"
#include "platform/scratch.hpp"
#include "platform/socket.hpp"

namespace kiln::cache::test {

using platform::test::Child;

/// Holds a port on loopback, which refuses connections until something listens on it.
class Port {
 public:
  Port() : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    const int on = 1;  // lets a server that sets it too take the port while it is held here
    ::setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (::bind(socket_.get(), generic, size) != 0 || ::getsockname(socket_.get(), generic, &size) != 0) {
      platform::fail("bind", "a port");
    }
    number_ = ntohs(address.sin_port);
  }

  [[nodiscard]] int socket() const { return socket_.get(); }
  [[nodiscard]] std::uint16_t number() const { return number_; }
  [[nodiscard]] std::string url(std::string_view login = "") const {
    return text::cat("redis://", login, "127.0.0.1:", number_);
  }

 private:
  platform::Descriptor socket_;
  std::uint16_t number_ = 0;
};

/// A real server, for the length of a test.
class Redis : public Port {
 public:
  static std::optional<platform::Path> program() {
    for (const auto& folder : platform::environment_paths("PATH")) {
      for (const char* name : {"redis-server", "valkey-server"}) {
        if (::access((folder / name).c_str(), X_OK) == 0) return folder / name;
      }
    }
    return std::nullopt;
  }

  explicit Redis(std::string_view settings = "") : process_([&] { serve(settings); }) {
    for (int attempt = 0;; ++attempt) {
      try {
        ask("PING");
        return;
      } catch (const std::runtime_error&) {
        if (attempt == 3000) throw;
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
    }
  }

  /// The start of the raw reply to a command.
  std::string ask(std::string_view command) {
    platform::Connection connection("127.0.0.1", number(), std::chrono::seconds(30));
    connection.send(text::cat(command, "\r\n"));
    std::array<char, 4096> buffer{};
    return std::string(connection.receive(buffer));
  }

  Child& process() { return process_; }

 private:
  void serve(std::string_view settings) const {
    const auto file = folder_ / "redis.conf";
    platform::test::write(file, text::cat("bind 127.0.0.1\nport ", number(), "\nsave \"\"\nlogfile log\n", settings));
    const std::string path = program().value_or("");
    ASSERT_EQ(::chdir(folder_.path().c_str()), 0);
    ::execl(path.c_str(), path.c_str(), file.c_str(), nullptr);
  }

  platform::test::Scratch folder_;
  Child process_;
};

/// A server that reads a request and then does as it is told.
class Impostor : public Port {
 public:
  explicit Impostor(const std::function<void(int client)>& answer) {
    if (::listen(socket(), 16) != 0) platform::fail("listen on", "a port");
    process_.emplace([&] {
      for (;;) {
        const platform::Descriptor client(::accept(socket(), nullptr, nullptr));
        platform::append_lines(folder_ / "visits", "\n");
        std::array<char, 4096> request{};
        if (::recv(client.get(), request.data(), request.size(), 0) > 0) answer(client.get());
      }
    });
  }

  static bool say(int client, std::string_view bytes) {
    return ::send(client, bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0;
  }

  [[nodiscard]] std::size_t visits() const { return platform::test::read(folder_ / "visits").size(); }

 private:
  platform::test::Scratch folder_;
  std::optional<Child> process_;
};

}  // namespace kiln::cache::test
