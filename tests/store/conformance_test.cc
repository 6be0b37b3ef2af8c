// What the Store interface promises, checked against real etcd and against the embedded store.
#include <gtest/gtest.h>

#include <algorithm>
#include <future>
#include <set>

#include "store/confirmed_commit.h"
#include "store/connect.h"
#include "store/embedded.h"
#include "store/mirror.h"
#include "support/breaking_proxy.h"
#include "support/etcd_cluster.h"
#include "support/expect_error.h"
#include "support/test_cluster.h"

namespace gradwell {
namespace {

using namespace std::chrono_literals;
using Outcome = CommitResult::Outcome;

constexpr size_t kHistoryBytes = kMiB;

class StoreTest : public testing::TestWithParam<std::string> {
 protected:
  StoreTest() {
    if (GetParam() == "Etcd") {
      address_ = StoreAddress::Parse(etcd_.emplace().address());
    } else {
      address_ = StoreAddress::Parse(
          embedded_.emplace(Address{"127.0.0.1", 0}, MemoryStore(kHistoryBytes)).address());
    }
    store_ = ConnectToStore(address_, kPatience);
  }

  Revision Apply(const Transaction& transaction) {
    const CommitResult result = store_->Commit(transaction, waiter_);
    EXPECT_EQ(result.outcome, Outcome::kApplied);
    return result.revision;
  }
  Revision Put(const std::string& key, const std::string& value, LeaseId lease = {}) {
    return Apply({.puts = {{key, value, lease}}});
  }
  std::optional<Entry> Get(const std::string& key) { return store_->Get(key, waiter_); }

  std::vector<Event> Take(Watch& watch, size_t count) {
    std::vector<Event> events;
    while (events.size() < count) {
      const std::vector<Event> more = watch.Next(waiter_).value();
      events.insert(events.end(), more.begin(), more.end());
    }
    return events;
  }

  void ForgetHistory() {
    Put("filler", std::string(kHistoryBytes - 100, 'x'));
    const Revision last = Put("filler", std::string(1000, 'x'));
    if (etcd_) etcd_->Compact(static_cast<int64_t>(last));
  }

  std::optional<EtcdCluster> etcd_;
  std::optional<EmbeddedStore> embedded_;
  StoreAddress address_;
  std::unique_ptr<Store> store_;
  Waiter waiter_ = PatientWaiter();
};

TEST_P(StoreTest, KeepsAnyBytesWithTheirRevisions) {
  EXPECT_EQ(Get("k"), std::nullopt);
  const Revision created = Put("k", "");
  EXPECT_EQ(Get("k"), (Entry{"k", "", created, created}));
  std::string value;
  for (const char byte : {'\0', '\xff', '\n', '"'}) {
    value += byte;
    const Revision modified = Put("k", value);
    EXPECT_EQ(Get("k"), (Entry{"k", value, created, modified}));
  }
  const Revision deleted = Apply({.deletes = {KeyRange::Only("k")}});
  EXPECT_EQ(Get("k"), std::nullopt);
  EXPECT_EQ(Apply({.deletes = {KeyRange::Only("k")}}), deleted) << "no change takes no revision";
  EXPECT_EQ(Put("k", "again"), After(deleted));
  EXPECT_EQ(Get("k").value().created, After(deleted));
}

TEST_P(StoreTest, ListsAPrefixInOrderAtOneRevisionWhileItChanges) {
  // Each transaction moves a token between the first page of the listing and the last.
  for (const char* group : {"a", "b", "c"}) {
    Transaction many;
    for (int i = 0; i < 100; ++i)
      many.puts.push_back({std::string("p/m") + group + std::to_string(i), ""});
    Apply(many);
  }
  Apply({.puts = {{"p", ""}, {"p0", ""}, {"p/a", "token"}}});
  std::future<void> mover = std::async(std::launch::async, [this] {
    Waiter waiter = PatientWaiter();
    std::pair<std::string, std::string> places = {"p/a", "p/z"};
    for (int i = 0; i < 100; ++i, std::swap(places.first, places.second)) {
      store_->Commit(
          {.puts = {{places.second, "token"}}, .deletes = {KeyRange::Only(places.first)}}, waiter);
    }
  });
  do {
    const Listing listing = store_->List("p/", waiter_);
    ASSERT_EQ(listing.entries.size(), 301U);
    EXPECT_TRUE(std::is_sorted(listing.entries.begin(), listing.entries.end(),
                               [](const Entry& a, const Entry& b) { return a.key < b.key; }));
  } while (mover.wait_for(0s) != std::future_status::ready);
  mover.get();
  Apply({.deletes = {KeyRange::Under("p/")}});
  EXPECT_EQ(store_->List("", waiter_).entries.size(), 2U);
}

TEST_P(StoreTest, ATransactionWritesAllOrNothing) {
  const Revision old = Put("a", "1");
  const Revision current = Put("a", "2");
  const std::vector<Transaction::Put> puts = {{"a", "3"}, {"b", "3"}};
  for (const Transaction::Guard& failing :
       {Transaction::Guard{"a", old}, {"a", Revision::kNone}, {"b", current}}) {
    const CommitResult result = store_->Commit({{{"c", Revision::kNone}, failing}, puts}, waiter_);
    EXPECT_EQ(result.outcome, Outcome::kGuardFailed);
    EXPECT_EQ(result.revision, current);
  }
  EXPECT_EQ(Get("b"), std::nullopt);
  const Revision both = Apply({{{"a", current}, {"b", Revision::kNone}}, puts});
  EXPECT_EQ(Get("a").value().modified, both);
  EXPECT_EQ(Get("b").value().modified, both);
}

TEST_P(StoreTest, TakesTheLargestTransactionAndRefusesMore) {
  Transaction largest;
  while (largest.puts.size() < Transaction::kMaxOperations) {
    const std::string key = std::to_string(1000 + largest.puts.size());
    largest.guards.push_back({key});
    largest.puts.push_back(
        {key, std::string(Transaction::kMaxBytes / Transaction::kMaxOperations - 8, 'x')});
  }
  Apply(largest);
  largest.puts[0].value += 'x';
  EXPECT_TRUE(FailsWith({"bytes"}, [&] { Apply(largest); }));
  largest.deletes.push_back(KeyRange::Only("more"));
  EXPECT_TRUE(FailsWith({"128"}, [&] { Apply(largest); }));
  EXPECT_TRUE(FailsWith({"twice"}, [&] {
    Apply({.puts = {{"ab", ""}}, .deletes = {KeyRange::Under("a")}});
  }));
}

TEST_P(StoreTest, AWatchSeesEveryChangeFromItsRevisionOn) {
  Put("p/before", "");
  const Revision first = Put("p/a", "1");
  const std::unique_ptr<Watch> watch = store_->WatchFrom("p/", first);
  Put("other", "");
  const Revision second = Apply({.puts = {{"p/b", "2"}}, .deletes = {KeyRange::Only("p/a")}});
  EXPECT_EQ(Take(*watch, 3), (std::vector<Event>{{{"p/a", "1", first, first}},
                                                 {{"p/b", "2", second, second}},
                                                 {{.key = "p/a", .modified = second}, true}}));
  Waiter brief = waiter_.Attempt(50ms);
  EXPECT_THROW(watch->Next(brief), Timeout);
  Put("p/c", "3");
  EXPECT_EQ(Take(*watch, 1).at(0).entry.key, "p/c");
}

TEST_P(StoreTest, AWatchThatIsTooFarBehindSaysSoAndAMirrorListsAgain) {
  const Revision early = Put("p/a", "1");
  Mirror mirror(*store_, "p/", kPatience);
  mirror.Update(waiter_);
  Apply({.puts = {{"p/b", "2"}}, .deletes = {KeyRange::Only("p/a")}});
  ForgetHistory();
  EXPECT_EQ(store_->WatchFrom("p/", early)->Next(waiter_), std::nullopt);
  mirror.Update(waiter_);
  ASSERT_EQ(mirror.entries().size(), 1U);
  EXPECT_EQ(mirror.entries().at("p/b").value, "2");
}

TEST_P(StoreTest, RevokingALeaseDeletesItsKeysTogether) {
  const Lease lease = store_->GrantLease(600s, waiter_);
  EXPECT_EQ(lease.ttl, 600s);
  Apply({.puts = {{"a", "", lease.id}, {"b", "", lease.id}, {"kept", "", lease.id}}});
  const Revision before = Put("kept", "without its lease");
  EXPECT_EQ(Get("a").value().lease, lease.id);
  EXPECT_TRUE(store_->RenewLease(lease.id, waiter_));

  store_->RevokeLease(lease.id, waiter_);
  const Listing left = store_->List("", waiter_);
  EXPECT_EQ(left.entries.size(), 1U);
  EXPECT_EQ(left.revision, After(before));
  EXPECT_FALSE(store_->RenewLease(lease.id, waiter_));
  store_->RevokeLease(lease.id, waiter_);
  EXPECT_EQ(store_->Commit({.puts = {{"free", ""}, {"c", "", lease.id}}}, waiter_).outcome,
            Outcome::kLeaseLost);
  EXPECT_EQ(Get("free"), std::nullopt);
}

TEST_P(StoreTest, ALeaseExpiresByItselfAndNotBeforeItsTime) {
  const Clock::time_point asked = Clock::now();
  const Lease lease = store_->GrantLease(2s, waiter_);
  const std::unique_ptr<Watch> watch = store_->WatchFrom("k", After(Put("k", "", lease.id)));
  EXPECT_TRUE(Take(*watch, 1).at(0).deleted);
  EXPECT_GE(Since(asked), lease.ttl);
  EXPECT_FALSE(store_->RenewLease(lease.id, waiter_));
}

TEST_P(StoreTest, TwentyRacersClaimEightKeysOnceEach) {
  const auto claim = [this](int racer) {
    Waiter waiter = PatientWaiter();
    for (int index = 0; index < 8; ++index) {
      const std::string key = std::to_string(index);
      const Transaction take = {{{key, Revision::kNone}}, {{key, std::to_string(racer)}}};
      if (CommitAndConfirm(*store_, take, waiter).outcome == Outcome::kApplied) return index;
    }
    return -1;
  };
  std::vector<std::future<int>> racers(20);
  for (size_t i = 0; i < racers.size(); ++i) racers[i] = std::async(std::launch::async, claim, i);
  std::multiset<int> claimed;
  for (std::future<int>& racer : racers) claimed.insert(racer.get());
  EXPECT_EQ(claimed.count(-1), 12U);
  for (int index = 0; index < 8; ++index) EXPECT_EQ(claimed.count(index), 1U);
}

TEST_P(StoreTest, BrokenConnectionsLoseAndRepeatNoWriteOrEvent) {
  const BreakingProxy proxy(address_.endpoints[0], 1, /*most_bytes=*/4 * kKiB);
  const std::unique_ptr<Store> shaky =
      ConnectToStore({{proxy.address()}, address_.root}, kPatience);
  Revision last = Put("n", "0");
  const std::unique_ptr<Watch> watch = shaky->WatchFrom("n", After(last));
  for (int n = 1; proxy.cuts() < 50; ++n) {
    Waiter waiter = PatientWaiter();
    const CommitResult result =
        CommitAndConfirm(*shaky, {{{"n", last}}, {{"n", std::to_string(n)}}}, waiter);
    ASSERT_EQ(result.outcome, Outcome::kApplied) << n;
    ASSERT_EQ(result.revision, After(last));
    last = result.revision;
    const std::vector<Event> events = watch->Next(waiter).value();
    ASSERT_EQ(events.size(), 1U);
    ASSERT_EQ(events[0].entry.value, std::to_string(n));
  }
}

TEST_P(StoreTest, AListingOfNewerEntriesCountsTheOlderToo) {
  for (int i = 0; i < 200; ++i) Put("p/old" + std::to_string(i), "");
  const Revision since = Put("p/last", "");
  for (int i = 0; i < 150; ++i) Put("p/new" + std::to_string(i), "");
  Put("q", "");
  const Listing listing = store_->ListNewer("p/", since, waiter_);
  EXPECT_EQ(listing.key_count, 351U);
  ASSERT_EQ(listing.entries.size(), 150U);
  for (const Entry& entry : listing.entries) EXPECT_TRUE(entry.key.starts_with("p/new"));
}

TEST_P(StoreTest, AMirrorWithNoEventsNoticesADeletionAlone) {
  Apply({.puts = {{"p/a", "1"}, {"p/b", "2"}}});
  Mirror mirror(*store_, "p/", 0s);
  mirror.Update(waiter_);
  Apply({.deletes = {KeyRange::Only("p/a")}});
  mirror.Update(waiter_);
  ASSERT_EQ(mirror.entries().size(), 1U);
  EXPECT_TRUE(mirror.entries().contains("p/b"));
}

TEST_P(StoreTest, AMirrorFollowsRandomChanges) {
  // One is kept current by its watch alone, and the other by listing alone.
  Mirror watching(*store_, "p/", kPatience);
  Mirror listing(*store_, "p/", 0s);
  watching.Update(waiter_);
  listing.Update(waiter_);
  Random random(1);
  for (int round = 0; round < 20; ++round) {
    for (uint64_t n = random.Below(5); n > 0; --n) {
      const std::string key = "p/" + std::to_string(random.Below(6));
      random.Below(3) == 0 ? Apply({.deletes = {KeyRange::Only(key)}})
                           : Put(key, std::to_string(random.Next()));
    }
    const Revision last = Put("p/round", std::to_string(round));
    while (watching.revision() < last) watching.Update(waiter_);
    listing.Update(waiter_);
    ASSERT_EQ(watching.entries(), listing.entries());
  }
  Waiter brief = waiter_.Attempt(50ms);
  EXPECT_TRUE(FailsWith<Timeout>({"store"}, [&] { watching.Update(brief); }));
}

INSTANTIATE_TEST_SUITE_P(Stores, StoreTest, testing::Values("Etcd", "Embedded"),
                         [](const auto& test) { return test.param; });

TEST(MemoryStoreTest, ARenewalCountsFromWhenItCame) {
  MemoryStore store;
  const Clock::time_point start = Clock::now();
  store.AdvanceTo(start);
  const Lease renewed = store.Grant(5s);
  const Lease left = store.Grant(5s);
  store.Commit({.puts = {{"renewed", "", renewed.id}, {"left", "", left.id}}});
  const auto keys_at = [&](Clock::duration time) {
    store.AdvanceTo(start + time);
    return store.List(KeyRange::Under("")).entries.size();
  };
  EXPECT_EQ(keys_at(4s), 2U);
  store.Renew(renewed.id);
  EXPECT_EQ(keys_at(8s), 1U);
  EXPECT_EQ(store.next_expiry(), start + 9s);
  EXPECT_EQ(keys_at(9s), 0U);
}

}  // namespace
}  // namespace gradwell
