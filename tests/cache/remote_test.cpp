#include "cache/fixture.hpp"
#include "cache/remote_address.hpp"
#include "cache/servers.hpp"
#include "kiln/error.hpp"

namespace kiln::cache::test {
namespace {

TEST(RemoteAddress, ReadsEveryPartOfAUrl) {
  const auto parts = [](std::string_view url) {
    const auto address = RemoteAddress::parse(url);
    return text::cat(address.user, '|', address.password, '|', address.display());
  };
  EXPECT_EQ(parts("redis://cache"), "||redis://cache:6379");
  EXPECT_EQ(parts(" Valkey://Cache:7000/\r\n"), "||redis://cache:7000");
  EXPECT_EQ(parts("redis://ci:p%40ss%2f@[::1]:7000/3"), "ci|p@ss/|redis://[::1]:7000/3");
  EXPECT_EQ(parts("redis://:a@b/c:d%@[::1]"), "|a@b/c:d%|redis://[::1]:6379");
  EXPECT_EQ(parts("redis://secret@cache"), "|secret|redis://cache:6379");
}

TEST(RemoteAddress, RefusesWithoutQuotingThePassword) {
  for (const char* url :
       {":secret@cache", "http://:secret@cache", "rediss://:secret@cache", "redis://:secret", "redis://:secret@",
        "redis://:secret@cache:70000", "redis://cache/0?password=secret", "redis://cache?password=secret"}) {
    EXPECT_THAT([&] { RemoteAddress::parse(url); },
                ThrowsMessage<Error>(AllOf(HasSubstr("KILN_CACHE_REMOTE"), Not(HasSubstr("secret")))))
        << url;
  }
}

class Hosts : public CacheTest {
 protected:
  /// A host with an empty disk. It is patient, since test machines are busy.
  Config new_host(const std::string& url) {
    Config host = config_for(scratch / text::cat("host", ++hosts_));
    host.remote = url;
    host.remote_patience = 30s;
    return host;
  }

  void expect_one_warning_and_no_harm(const Config& host, const char* cause) {
    warnings.clear();
    Store store(host);
    for (int number = 1; number <= 5; ++number) EXPECT_EQ(obtain(store, number), Origin::built);
    EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr("remote"), HasSubstr(cause), Not(HasSubstr("secret")))));
  }

 private:
  int hosts_ = 0;
};

class Fleet : public Hosts {
 protected:
  void SetUp() override {
    if (!Redis::program()) GTEST_SKIP() << "needs redis-server or valkey-server";
  }
};

TEST_F(Fleet, ADamagedValueDoesNotHideThatWritesAreRefused) {
  Redis server;
  server.ask(text::cat("SET kiln:v1:", key_of(1).hex(), " junk"));
  server.ask("CONFIG SET maxmemory 1");
  Store store(new_host(server.url()));
  obtain(store, 1);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("damaged"), HasSubstr("it is full")));
  EXPECT_EQ(store.unsent(), 1);
}

TEST_F(Fleet, SecondHostFetchesAndThenNeedsNoServer) {
  Redis server;
  Store first(new_host(server.url()));
  EXPECT_EQ(obtain(first, 1, 3'000'000), Origin::built);
  Store second(new_host(text::cat("redis://localhost:", server.number())));
  EXPECT_EQ(obtain(second, 1, 3'000'000), Origin::remote);
  server.process().kill();
  EXPECT_EQ(obtain(second, 1, 3'000'000), Origin::writable);
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Fleet, HostsWithDifferentCompilersShareAKey) {
  Redis server;
  for (const int compiler : {13, 12, 12}) Store(new_host(server.url())).put(key_of(1), entry_of(1, 100, compiler));
  for (const int driver : {12, 13}) {
    EXPECT_EQ(Store(new_host(server.url())).find(key_of(1), loadable_by(driver)).value().entry,
              entry_of(1, 100, driver));
  }
}

TEST_F(Fleet, RecordsStayOnTheirMachine) {
  Redis server;
  Store(new_host(server.url())).put_record(key_of(1), "a fact");
  EXPECT_EQ(server.ask("DBSIZE"), ":0\r\n");
}

TEST_F(Fleet, UsesThePasswordAndDatabaseOfTheUrl) {
  Redis server("requirepass secret@1");
  const std::string url = server.url(":secret%401@");
  obtain(new_host(url + "/2"), 1);
  EXPECT_EQ(obtain(new_host(url + "/2"), 1), Origin::remote);
  EXPECT_EQ(obtain(new_host(url), 1), Origin::built);
  EXPECT_THAT(warnings, IsEmpty());
  expect_one_warning_and_no_harm(new_host(server.url(":wrong-secret@")), "password is wrong");
  expect_one_warning_and_no_harm(new_host(server.url()), "wants a password");
}

TEST_F(Fleet, WorkerThatMayNotWriteGoesOnReading) {
  Redis server("user worker on >secret ~kiln:* +get");
  obtain(new_host(server.url()), 2);
  Store worker(new_host(server.url("worker:secret@")));
  EXPECT_EQ(obtain(worker, 1), Origin::built);
  EXPECT_EQ(obtain(worker, 2), Origin::remote);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("only read")));
}

TEST_F(Fleet, DamagedOrMisplacedValuesAreRebuiltForAll) {
  Redis server;
  for (const int number : {1, 3}) obtain(new_host(server.url()), number);
  const auto name = [](int number) { return text::cat(" kiln:v1:", key_of(number).hex()); };
  ASSERT_THAT(server.ask("SETRANGE" + name(1) + " 500 lie"), ::testing::StartsWith(":"));
  ASSERT_EQ(server.ask("RENAME" + name(3) + name(2)), "+OK\r\n");
  expect_one_warning_and_no_harm(new_host(server.url()), "damaged");
  for (const int number : {1, 2}) EXPECT_EQ(obtain(new_host(server.url()), number), Origin::remote);
}

TEST_F(Fleet, FrozenServerCostsOneWarning) {
  Redis server;
  server.process().signal(SIGSTOP);
  Config host = new_host(server.url());
  host.remote_patience = 100ms;
  expect_one_warning_and_no_harm(host, "timed out");
}

TEST_F(Fleet, ServerThatDiesDuringABuildCostsOneWarning) {
  Redis server;
  Store store(new_host(server.url()));
  store.find_or_build(key_of(1), any, [&] {
    server.process().kill();
    return entry_of(1);
  });
  EXPECT_EQ(obtain(store, 1), Origin::writable);
  EXPECT_EQ(obtain(store, 2), Origin::built);
  EXPECT_THAT(warnings, SizeIs(1));
}

using BadServer = Hosts;

TEST_F(BadServer, ThatIsNotThereCostsOneWarning) {
  const Port closed;
  expect_one_warning_and_no_harm(new_host(closed.url(":secret@")), "refused");
  expect_one_warning_and_no_harm(new_host(closed.url(":secret@") + "/x"), "database");
}

TEST_F(BadServer, ThatTricklesCostsOneTimeOut) {
  const Impostor server([](int client) {
    Impostor::say(client, "$100000\r\n");
    while (Impostor::say(client, "x")) std::this_thread::sleep_for(5ms);
  });
  Config host = new_host(server.url());
  host.remote_patience = 500ms;
  expect_one_warning_and_no_harm(host, "timed out");
  EXPECT_EQ(server.visits(), 1);
}

TEST_F(BadServer, ThatTalksNonsenseIsAskedOnce) {
  for (const char* answer : {"HTTP/1.1 400 Bad Request\r\n\r\n", "*2000000000\r\n", "$x\r\n", "$50\r\ncut short", "",
                             "-ERR unknown command 'AUTH', with args beginning with: 'secret'\r\n"}) {
    const Impostor server([&](int client) { Impostor::say(client, answer); });
    expect_one_warning_and_no_harm(new_host(server.url(":secret@")), "no longer used");
    EXPECT_EQ(server.visits(), 1) << answer;
  }
}

TEST_F(BadServer, ThatNeverStopsIsCutOff) {
  const Impostor server([](int client) {
    Impostor::say(client, "$4000000000\r\n");
    const std::string flood(1 << 20, 'x');
    for (bool heard = true; heard;) heard = Impostor::say(client, flood);
  });
  expect_one_warning_and_no_harm(new_host(server.url()), "too long");
}

TEST_F(BadServer, ThatHangsUpDuringAnUploadRaisesNoSignal) {
  const Impostor server([](int client) { Impostor::say(client, "$-1\r\n"); });
  Store store(new_host(server.url()));
  EXPECT_EQ(obtain(store, 1, 8'000'000), Origin::built);
  EXPECT_THAT(warnings, SizeIs(1));
}

}  // namespace
}  // namespace kiln::cache::test
