#include <latch>
#include <random>
#include <thread>

#include "cache/eviction.hpp"
#include "cache/fixture.hpp"

namespace kiln::cache::test {
namespace {

class Concurrency : public CacheTest {
 protected:
  static void in_threads(int count, const std::function<void(int)>& body) {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
  }

  static void in_processes(int count, const std::function<void(int)>& body) {
    const Signal start;
    std::vector<Child> children;
    children.reserve(count);
    for (int i = 0; i < count; ++i) {
      children.emplace_back([&] {
        start.await();
        body(i);
      });
    }
    start.raise(count);
    for (Child& child : children) EXPECT_EQ(child.wait(), 0);
  }

  /// The build is slow, so that the others come while it runs, and it leaves a mark that any process can count.
  void obtain_slowly(Store& store) {
    const Found found = store.find_or_build(key_of(1), any, [&] {
      platform::append_lines(scratch / "builds", "x");
      std::this_thread::sleep_for(100ms);
      return entry_of(1);
    });
    EXPECT_EQ(found.entry, entry_of(1));
  }

  [[nodiscard]] std::size_t slow_builds() const { return read(scratch / "builds").size(); }

  /// A process that has begun to build entry 1, and never ends.
  Child stuck_builder() {
    const Signal building;
    Child builder([&] {
      Store(config).find_or_build(key_of(1), any, [&] {
        building.raise();
        ::pause();
        return Entry{};
      });
    });
    building.await();
    return builder;
  }
};

TEST_F(Concurrency, SixteenProcessesBuildAColdKeyOnce) {
  in_processes(16, [&](int) {
    Store store(config);
    obtain_slowly(store);
    EXPECT_THAT(warnings, IsEmpty());
  });
  EXPECT_EQ(slow_builds(), 1);
}

TEST_F(Concurrency, SixteenProcessesRebuildADamagedEntryOnce) {
  write(folder.path_of(name_of(1)), "noise");
  in_processes(16, [&](int) {
    Store store(config);
    obtain_slowly(store);
  });
  EXPECT_EQ(slow_builds(), 1);
}

TEST_F(Concurrency, ThirtyTwoThreadsWithTheirOwnStoresBuildOnce) {
  in_threads(32, [&](int) {
    Store store(config);
    obtain_slowly(store);
  });
  EXPECT_EQ(slow_builds(), 1);
}

TEST_F(Concurrency, ThirtyTwoThreadsBuildOnceEvenWithoutAFolder) {
  config.folder.reset();
  Store store(config);
  in_threads(32, [&](int) { obtain_slowly(store); });
  EXPECT_EQ(slow_builds(), 1);
  EXPECT_THAT(warnings, SizeIs(1));
}

TEST_F(Concurrency, ThirtyTwoKeysAreBuiltAtTheSameTime) {
  in_child([&] {
    Store store(config);
    std::latch all_building(32);
    in_threads(32, [&](int number) {
      store.find_or_build(key_of(number), any, [&] {
        all_building.arrive_and_wait();
        return entry_of(number);
      });
    });
    EXPECT_THAT(warnings, IsEmpty());
  });
  EXPECT_THAT(folder.scan(), SizeIs(32));
}

// put() takes no lock on the key, like hosts whose file system keeps locks local.
TEST_F(Concurrency, HostsThatPublishOneEntryAllSucceed) {
  in_processes(4, [&](int) {
    Store store(config);
    for (int round = 0; round < 25; ++round) {
      store.put(key_of(1), entry_of(1, 50'000));
      EXPECT_EQ(obtain(store, 1, 50'000), Origin::writable);
    }
    EXPECT_THAT(warnings, IsEmpty());
  });
  EXPECT_THAT(folder.scan(), SizeIs(1));
}

TEST_F(Concurrency, WaiterGoesOnWhenTheBuilderIsKilled) {
  Child builder = stuck_builder();
  const std::jthread killer([&] {
    std::this_thread::sleep_for(50ms);
    builder.kill();
  });
  EXPECT_EQ(obtain(config, 1), Origin::built);
  EXPECT_THAT(warnings, IsEmpty());  // running out of patience would have brought one
}

TEST_F(Concurrency, SuspendedBuilderCostsOneWaitAndOneWarning) {
  const Child builder = stuck_builder();
  builder.signal(SIGSTOP);
  config.lock_patience = 20ms;
  EXPECT_EQ(obtain(config, 1), Origin::built);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("suspended")));
}

TEST_F(Concurrency, ReadingWaitsForNoLock) {
  const Child builder = stuck_builder();
  Store(config).put(key_of(1), entry_of(1));
  config.lock_patience = 0ms;
  EXPECT_EQ(obtain(config, 1), Origin::writable);
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Concurrency, FailedBuildIsNotCachedAndFreesTheKey) {
  config.lock_patience = 0ms;
  Store store(config);
  EXPECT_THROW(store.find_or_build(key_of(1), any, []() -> Entry { throw std::logic_error("syntax"); }),
               std::logic_error);
  EXPECT_EQ(obtain(store, 1), Origin::built);
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Concurrency, EvictionIsSafeBesideReadersAndWriters) {
  config.max_bytes = 8000;
  in_processes(6, [&](int process) {
    Store store(config);
    for (int round = 0; round < 200; ++round) {
      obtain(store, (round * 7 + process) % 20);
      if (process == 0 && round % 10 == 0) prune(folder, 0);
    }
    EXPECT_THAT(warnings, IsEmpty());
  });
}

class Chaos : public CacheTest {
 protected:
  static constexpr int keys = 12;
  static std::size_t bytes_of(int number) { return std::size_t{300} << (number % 8); }

  /// Works until it is killed, and so ends in any other way only if it gets a wrong entry or hangs.
  Child worker(unsigned seed, const Signal& started) {
    return Child([&] {
      std::minstd_rand choice(seed);
      Store store(config);
      started.raise();
      while (!HasFailure()) {
        const int number = static_cast<int>(choice() % keys);
        obtain(store, number, bytes_of(number));
        store.put_record(key_of(number), text::cat(number));
        EXPECT_EQ(Store(config).find_record(key_of(0)).value_or("0"), "0");
      }
    });
  }

  /// Harms any file of the cache, while workers use it.
  void corrupt() {
    std::vector<Path> files{root / "v1/usage", root / "v1/records" / key_of(0).hex()};
    for (int number = 0; number < keys; ++number) files.push_back(folder.path_of(name_of(number)));
    std::shuffle(files.begin(), files.end(), random);
    for (const Path& path : files) {
      std::string bytes = platform::read_file_if_present(path, 1 << 20).value_or("");
      if (bytes.empty()) continue;
      const std::size_t place = random() % bytes.size();
      switch (random() % 4) {
        case 0:
          bytes[place] = static_cast<char>(bytes[place] ^ (1 << (random() % 8)));
          break;
        case 1:
          bytes.resize(place);
          break;
        case 2:
          bytes.insert(place, "noise");
          break;
        default:
          bytes = encode(key_of(keys), entry_of(keys));
      }
      std::ofstream(path, std::ios::binary) << bytes;
      ++corruptions;
      return;
    }
  }

  std::mt19937 random{6};
  int corruptions = 0;
};

TEST_F(Chaos, FiveHundredKillsAndCorruptionsNeedNoRepair) {
  config.max_bytes = 60'000;  // less than all entries together, so that kills also fall in evictions
  config.lock_patience = 1h;  // a lock that outlived its holder must hang the test
  const Signal started;
  std::vector<Child> workers;
  for (int i = 0; i < 2; ++i) {
    workers.push_back(worker(random(), started));
    started.await();
  }
  for (int kills = 0; kills < 500 || corruptions < 500; ++kills) {
    ASSERT_LT(kills, 5000) << "the workers write nothing";
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
    corrupt();
    Child& victim = workers[random() % workers.size()];
    ASSERT_EQ(victim.kill(), -SIGKILL);
    victim = worker(random(), started);
    started.await();
  }
  for (Child& survivor : workers) ASSERT_EQ(survivor.kill(), -SIGKILL);

  config.max_bytes = unlimited;
  in_child([&] {
    Store store(config);
    for (int number = 0; number < keys; ++number) obtain(store, number, bytes_of(number));
    warnings.clear();
    Store later(config);
    for (int number = 0; number < keys; ++number) EXPECT_EQ(obtain(later, number, bytes_of(number)), Origin::writable);
    EXPECT_THAT(warnings, IsEmpty());
  });
}

// Without corruption, no kill may leave so much as one damaged entry.
TEST_F(Chaos, KilledWriterLeavesWholeEntriesOnly) {
  const Entry entry = entry_of(1, 1 << 20);
  Store(config).put(key_of(1), entry);
  for (int round = 0; round < 50; ++round) {
    Child writer([&] {
      const std::string encoded = encode(key_of(1), entry);
      for (;;) folder.write(name_of(1), encoded);
    });
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 20'000));
    writer.kill();
    ASSERT_EQ(folder.load(name_of(1)).state, Loaded::State::sound);
  }
}

}  // namespace
}  // namespace kiln::cache::test
