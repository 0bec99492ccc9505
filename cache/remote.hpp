#pragma once

#include <chrono>
#include <stdexcept>
#include <vector>

#include "cache/entry.hpp"
#include "cache/remote_address.hpp"

namespace kiln::cache {

/// The server is well, but would not do what was asked.
class RemoteRefusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A Redis or Valkey server. Each call has a connection of its own, so threads, forks and idle time need no care.
/// A failure throws std::runtime_error, whose text holds nothing that the server sent and no password.
class Remote {
 public:
  struct Fetched {
    std::vector<Entry> entries;
    bool damaged = false;
  };

  Remote(RemoteAddress address, std::chrono::milliseconds patience)
      : address_(std::move(address)), patience_(patience) {}

  [[nodiscard]] const RemoteAddress& address() const { return address_; }
  [[nodiscard]] Fetched fetch(const Key& key) const;
  /// Adds to the key's entries, and drops those that are damaged.
  void publish(const Key& key, const Entry& entry) const;

 private:
  RemoteAddress address_;
  std::chrono::milliseconds patience_;
};

}  // namespace kiln::cache
