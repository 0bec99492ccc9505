// Does the store slow down as it fills? Times each operation with 100 entries and with 100,000.
//   bench_cache [FOLDER]    FOLDER (default: the temporary one) needs 2 GB free; what is written there is removed.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <stdexcept>

#include "cache/store.hpp"
#include "platform/file.hpp"
#include "times.hpp"

namespace {

using namespace kiln::cache;
namespace fs = std::filesystem;

constexpr std::uint64_t few = 100;
constexpr std::uint64_t many = 100'000;
constexpr std::size_t payload_bytes = 8000;
constexpr int lookups = 20'000;
constexpr int stores = 100;

Key key_of(std::uint64_t number) { return Hasher().add(number).finish(); }

class FilledCache {
 public:
  FilledCache(const fs::path& parent, std::uint64_t entries)
      : root_(new_folder(parent)),
        store_({.folder = root_, .warn = [](std::string_view text) { throw std::runtime_error(std::string(text)); }}) {
    while (size_ < entries) add();
  }
  FilledCache(const FilledCache&) = delete;
  FilledCache& operator=(const FilledCache&) = delete;
  ~FilledCache() {
    std::error_code ignored;
    fs::remove_all(root_, ignored);
  }

  void add() { store_.put(key_of(size_++), entry_); }
  void hit_one_of_few() { look_up(random_() % few, true); }
  void hit_any() { look_up(random_() % size_, true); }
  void miss() { look_up(size_ + random_(), false); }

 private:
  static fs::path new_folder(const fs::path& parent) {
    std::string name = parent / "kiln-bench-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) kiln::platform::fail("make", name);
    return name;
  }

  void look_up(std::uint64_t number, bool present) {
    const auto found = store_.find(key_of(number), [](const Attributes&) { return 0; });
    if (found.has_value() != present) throw std::logic_error("the store gave a wrong answer");
  }

  fs::path root_;
  Store store_;
  Entry entry_{{{"compiler", "13.0"}, {"target", "sm_90a"}}, std::string(payload_bytes, 'k')};
  std::uint64_t size_ = 0;
  std::mt19937 random_{1};
};

using Operation = void (FilledCache::*)();

double microseconds(FilledCache& cache, Operation operation) {
  return ::microseconds([&] { (cache.*operation)(); });
}

// In alternating runs, so that other load falls on both alike, but the large cache does not chill the small one's
// share of the processor's caches.
void compare(const char* name, FilledCache& small, FilledCache& large, Operation operation, int count) {
  constexpr int runs = 10;
  std::vector<double> small_times;
  std::vector<double> large_times;
  for (int run = 0; run < runs; ++run) {
    for (int i = 0; i < count / runs; ++i) small_times.push_back(microseconds(small, operation));
    for (int i = 0; i < count / runs; ++i) large_times.push_back(microseconds(large, operation));
  }
  const double before = median(small_times);
  const double after = median(large_times);
  std::printf("%-24s %12.1f %12.1f %7.2f\n", name, before, after, after / before);
}

}  // namespace

int main(int argc, char** argv) try {
  const fs::path parent = argc > 1 ? fs::path(argv[1]) : fs::temp_directory_path();
  FilledCache large(parent, many);
  FilledCache small(parent, few);
  std::printf("%-24s %12s %12s %7s\n", "median, microseconds", "100", "100,000", "ratio");
  compare("hit, among 100 keys", small, large, &FilledCache::hit_one_of_few, lookups);
  compare("hit, among all keys", small, large, &FilledCache::hit_any, lookups);
  compare("miss", small, large, &FilledCache::miss, lookups);
  compare("store", small, large, &FilledCache::add, stores);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
