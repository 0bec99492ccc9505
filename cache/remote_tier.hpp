#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "cache/config.hpp"
#include "cache/remote.hpp"
#include "cache/warnings.hpp"

namespace kiln::cache {

/// The remote as the store uses it: it never throws, and a server that failed once is not asked again.
class RemoteTier {
 public:
  RemoteTier(const Config& config, Warnings& warnings);

  std::vector<Entry> read(const Key& key);
  /// Whether a server took it.
  bool write(const Key& key, const Entry& entry);

 private:
  void warn(std::string_view subject, std::string_view what);
  void give_up(const std::exception& error);

  Warnings& warnings_;
  std::optional<Remote> remote_;
  std::atomic<bool> readable_ = false;
  std::atomic<bool> writable_ = false;
};

}  // namespace kiln::cache
