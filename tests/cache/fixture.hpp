#pragma once

#include <gmock/gmock.h>

#include <atomic>
#include <mutex>

#include "cache/folder.hpp"
#include "cache/store.hpp"
#include "platform/child.hpp"
#include "platform/scratch.hpp"
#include "platform/text.hpp"

namespace kiln::cache::test {

using namespace platform::test;
using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;

inline Key key_of(int number) { return Hasher().add(static_cast<std::uint64_t>(number)).finish(); }

/// Every byte of the payload depends on the number, so that one entry cannot pass for another.
inline Entry entry_of(int number, std::size_t bytes = 1000, int compiler = 13) {
  std::string payload;
  while (payload.size() < bytes) payload += text::cat(number, '/', compiler, '@', payload.size(), ';');
  payload.resize(bytes);
  return {{{"compiler", text::cat(compiler)}}, payload};
}

inline EntryName name_of(int number) { return {key_of(number), variant_of(entry_of(number).attributes)}; }

inline std::optional<std::int64_t> any(const Attributes& /*attributes*/) { return 0; }

/// The newest compiler that is no newer than the driver.
inline Rank loadable_by(int driver) {
  return [driver](const Attributes& attributes) -> std::optional<std::int64_t> {
    const int compiler = std::stoi(attributes.at("compiler"));
    if (compiler > driver) return std::nullopt;
    return compiler;
  };
}

inline void flip_bit(const Path& file, std::size_t offset) {
  std::string bytes = read(file);
  bytes.at(offset) ^= 1;
  write(file, bytes);
}

class CacheTest : public ::testing::Test {
 protected:
  Config config_for(const Path& path) {
    return {.folder = path, .warn = [this](std::string_view message) {
              const std::lock_guard lock(mutex_);
              warnings.emplace_back(message);
            }};
  }

  /// Gets an entry as the compiler's side would, and checks it.
  Origin obtain(Store& store, int number, std::size_t bytes = 1000) {
    const Found found = store.find_or_build(key_of(number), any, [&] {
      ++builds;
      return entry_of(number, bytes);
    });
    EXPECT_TRUE(found.entry == entry_of(number, bytes)) << "wrong entry for " << number;
    return found.origin;
  }

  /// As a process that starts, gets one entry and ends.
  Origin obtain(const Config& settings, int number) {
    Store store(settings);
    return obtain(store, number);
  }

  [[nodiscard]] bool has(int number) const { return fs::exists(folder.path_of(name_of(number))); }

  Scratch scratch;
  Path root = scratch / "cache";
  Folder folder{root};
  Config config = config_for(root);
  std::vector<std::string> warnings;
  std::atomic<int> builds = 0;

 private:
  std::mutex mutex_;
};

}  // namespace kiln::cache::test
