#include <gtest/gtest.h>

#include <thread>

#include "http/client.h"
#include "store/confirmed_commit.h"
#include "store/connect.h"
#include "store/embedded.h"
#include "store/mirror.h"
#include "support/etcd_cluster.h"
#include "support/expect_error.h"
#include "support/test_cluster.h"

namespace gradwell {
namespace {

using namespace std::chrono_literals;
using Outcome = CommitResult::Outcome;

std::unique_ptr<Store> Connect(const std::string& address, Seconds request_timeout = 1s) {
  return ConnectToStore(StoreAddress::Parse(address), request_timeout);
}

// Sets the key to a value that it has not had, whatever fails on the way.
Revision Set(Store& store, const std::string& key, const std::string& value, LeaseId lease = {}) {
  Waiter waiter = PatientWaiter();
  const Revision current = store.Get(key, waiter).value_or(Entry()).modified;
  const CommitResult result =
      CommitAndConfirm(store, {{{key, current}}, {{key, value, lease}}}, waiter);
  EXPECT_EQ(result.outcome, Outcome::kApplied);
  return result.revision;
}

void AwaitValue(Mirror& mirror, const std::string& key, const std::string& value) {
  Waiter waiter = PatientWaiter();
  while (!mirror.entries().contains(key) || mirror.entries().at(key).value != value)
    mirror.Update(waiter);
}

TEST(EtcdFaultsTest, WritesWatchesAndLeasesOutliveTheLeader) {
  EtcdCluster etcd(3);
  const size_t leader = etcd.Leader();
  const std::unique_ptr<Store> store = Connect(etcd.address("test", leader));
  Waiter waiter = PatientWaiter();
  const Lease lease = store->GrantLease(60s, waiter);
  const std::unique_ptr<Watch> watch = store->WatchFrom("n", Set(*store, "n", "0", lease.id));
  EXPECT_EQ(watch->Next(waiter).value().size(), 1U);

  etcd.Kill(leader);
  for (const std::string value : {"1", "2", "3"}) {
    Set(*store, "n", value, lease.id);
    const std::vector<Event> events = watch->Next(waiter).value();
    ASSERT_EQ(events.size(), 1U);
    EXPECT_EQ(events[0].entry.value, value);
  }
  EXPECT_TRUE(store->RenewLease(lease.id, waiter));
}

TEST(EtcdFaultsTest, AMirrorLeavesAMemberThatHangs) {
  const EtcdCluster etcd(3);
  const std::unique_ptr<Store> store = Connect(etcd.address());
  Mirror mirror(*store, "", 200ms);
  Set(*store, "k", "before");
  AwaitValue(mirror, "k", "before");
  etcd.Pause(0);
  Set(*Connect(etcd.address("test", 1)), "k", "after");
  AwaitValue(mirror, "k", "after");
  EXPECT_EQ(mirror.entries().size(), 1U);
}

TEST(EtcdFaultsTest, AMemberWithoutALeaderSaysSoAndWorksAgainWithOne) {
  EtcdCluster etcd(3);
  const std::unique_ptr<Store> store = ConnectToStore({{etcd.member_address(0)}, "/"}, 1s);
  Waiter waiter = PatientWaiter();
  const std::unique_ptr<Watch> watch = store->WatchFrom("k", Set(*store, "k", "before"));
  watch->Next(waiter);
  etcd.Kill(1);
  etcd.Kill(2);
  const auto read_briefly = [&] {
    Waiter brief = waiter.Attempt(300ms);
    store->Get("k", brief);
  };
  // It takes an election's time to notice.
  while (!FailsWith<Timeout>({"no leader"}, read_briefly))
    waiter.BackOff([] { return "\"no leader\""; });
  etcd.Restart(1);
  Set(*store, "k", "after");
  EXPECT_EQ(watch->Next(waiter).value().at(0).entry.value, "after");
}

TEST(EtcdFaultsTest, AWriteWithNoAnswerIsUnknown) {
  const EtcdCluster etcd;
  const std::unique_ptr<Store> store = Connect(etcd.address(), 200ms);
  etcd.Pause(0);
  Waiter waiter = PatientWaiter();
  const Transaction write = {{{"k", Revision::kNone}}, {{"k", "mine"}}};
  EXPECT_EQ(store->Commit(write, waiter).outcome, Outcome::kUnknown);
  etcd.Resume(0);
  CommitAndConfirm(*store, write, waiter);
  const Entry stored = store->Get("k", waiter).value();
  EXPECT_EQ(stored.modified, stored.created) << "it was written once";
}

TEST(EtcdFaultsTest, CallsWaitForAStoreThatIsDownAndNameItAtTheirDeadline) {
  EtcdCluster etcd;
  const std::unique_ptr<Store> store = Connect(etcd.address());
  Set(*store, "k", "kept");
  etcd.Kill(0);
  Waiter brief = PatientWaiter().Attempt(200ms);
  EXPECT_TRUE(FailsWith<Timeout>({"the store at " + etcd.member_address(0).ToString()},
                                 [&] { store->Commit({}, brief); }));

  std::once_flag once;
  const std::function<void()> restart = [&] { std::call_once(once, [&] { etcd.Restart(0); }); };
  Waiter for_ever(std::nullopt, restart);
  EXPECT_EQ(store->Get("k", for_ever).value().value, "kept");
}

TEST(EtcdFaultsTest, ClustersShareAnEtcdAndGetItsShortestLease) {
  const EtcdCluster etcd;
  const std::unique_ptr<Store> first = Connect(etcd.address("a"));
  const std::unique_ptr<Store> second = Connect(etcd.address("ab"));
  Set(*first, "k", "first");
  Set(*second, "k", "second");
  Waiter waiter = PatientWaiter();
  const Listing listing = first->List("", waiter);
  ASSERT_EQ(listing.entries.size(), 1U);
  EXPECT_EQ(listing.entries[0].value, "first");
  EXPECT_EQ(first->GrantLease(1s, waiter).ttl, 2s);
}

std::string JsonResponse(unsigned status, const std::string& body) {
  return HttpResponse{status, body}.Head() + body;
}

TEST(NotAStoreTest, AnEndpointThatIsSomethingElseIsNamed) {
  for (const std::string& answer :
       {std::string("SSH-2.0-OpenSSH_9.2\r\n\r\n"), JsonResponse(404, "<h1>Not Found</h1>"),
        JsonResponse(200, "<html>"), JsonResponse(200, "{}"),
        JsonResponse(200, R"({"header": {"revision": "many"}})"),
        std::string("HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\nx")}) {
    Listener listener({"127.0.0.1", 0});
    std::optional<Socket> accepted;
    const std::jthread impostor([&] {
      Waiter waiter = PatientWaiter();
      while (!(accepted = listener.Accept()))
        waiter.Poll(listener.fd(), POLLIN, [] { return "the client"; });
      wire::Pieces pieces;
      pieces.Add(AsBytes(answer));
      accepted->Send(pieces);
    });
    const std::string endpoint = listener.address().ToString();
    Waiter waiter = PatientWaiter();
    EXPECT_TRUE(FailsWith({endpoint + " is not etcd"}, [&] {
      Connect("etcd://" + endpoint + "/x", kPatience)->Get("k", waiter);
    })) << answer;
  }
}

TEST(NotAStoreTest, TheEmbeddedStoreRefusesBadRequestsAndCarriesOn) {
  const EmbeddedStore embedded;
  Waiter waiter = PatientWaiter();
  const Waiter::Subject subject = [] { return "the store"; };
  HttpClient http(StoreAddress::Parse(embedded.address()).endpoints[0], waiter, subject);
  for (const auto& [path, body] : std::vector<std::pair<std::string, std::string>>{
           {"/", "{}"},
           {"/v3/kv/range", "["},
           {"/v3/kv/range", R"({"key": "!"})"},
           {"/v3/kv/txn", R"({"success": [7]})"},
           {"/v3/lease/grant", R"({"TTL": "9000000000000000000"})"}}) {
    EXPECT_EQ(http.Send("POST", path, {}, body, waiter, subject), 400U) << body;
    http.ReadBody(waiter, subject);
  }
  EXPECT_EQ(http.Send("POST", "/v3/kv/txn", {}, std::string(3 * kMiB, ' '), waiter, subject), 413U);
  EXPECT_EQ(Set(*Connect(embedded.address()), "k", "v"), Revision{2});
}

TEST(NotAStoreTest, AMalformedAddressIsRefused) {
  for (const char* address :
       {"etcd://h:1", "etcd://h:1/", "etcd://h:1/a/b", "etcd://h/a", "gradwell://h:1,h:2", "h:1"}) {
    EXPECT_THROW(StoreAddress::Parse(address), InvalidArgument) << address;
  }
}

}  // namespace
}  // namespace gradwell
