// Seats and leases, against real etcd.
#include "membership/membership.h"

#include <gtest/gtest.h>

#include "records/keys.h"
#include "support/etcd_cluster.h"
#include "support/expect_error.h"
#include "support/test_cluster.h"

namespace gradwell {
namespace {

const Waiter::Subject anything = [] { return "the test's condition"; };

class MembershipTest : public testing::Test {
 protected:
  std::unique_ptr<Membership> Join(const std::string& launch = "") {
    Member self = Member::Self(roles::kTrainer);
    self.launch = launch;
    return std::make_unique<Membership>(etcd_.address(), self,
                                        MembershipOptions{std::chrono::seconds(2)}, waiter_);
  }

  std::shared_ptr<const Roster> AwaitClaimed(const Membership& observer, const Claim& claim) {
    return observer.Await([&](const Roster& roster) { return roster.revision >= claim.tenure(); },
                          waiter_, anything);
  }

  EtcdCluster etcd_;
  Waiter waiter_ = PatientWaiter();
};

TEST_F(MembershipTest, ASeatHasOneHolderAndPassesOnWhenGivenUp) {
  const auto first = Join();
  const auto second = Join();
  const std::shared_ptr<const Roster> stale = second->roster();
  std::optional<Claim> claim = first->AwaitClaim("seat", waiter_, anything);
  const Revision tenure = claim->tenure();
  EXPECT_FALSE(second->TryClaim("seat", *stale, waiter_));
  EXPECT_EQ(AwaitClaimed(*second, *claim)->seat("seat").holder->id, first->self().id);
  claim.reset();
  EXPECT_GT(second->AwaitClaim("seat", waiter_, anything).tenure(), tenure);
}

TEST_F(MembershipTest, AHolderWhoseLeaseEndsRegistersAgainWithTheSameTenure) {
  const auto holder = Join();
  const Claim claim = holder->AwaitClaim("seat", waiter_, anything);
  Store& store = holder->store();
  const std::string key = std::string(keys::kSeats) + "seat";
  const Entry before = store.Get(key, waiter_).value();
  store.RevokeLease(before.lease, waiter_);
  holder->Await(
      [&](const Roster& roster) {
        return roster.revision > before.modified && roster.seat("seat").holder;
      },
      waiter_, anything);
  EXPECT_NE(store.Get(key, waiter_).value().lease, before.lease);
  EXPECT_EQ(store.List(keys::kMembers, waiter_).entries.size(), 1U);
  EXPECT_FALSE(claim.superseded());
  EXPECT_EQ(store.Commit({.guards = {claim.guard()}, .puts = {{"x", "1"}}}, waiter_).outcome,
            CommitResult::Outcome::kApplied);
}

TEST_F(MembershipTest, AReplacedHolderCanNeitherWriteNorFreeTheSeat) {
  const auto old = Join("old");
  const auto next = Join("next");
  std::optional<Claim> deposed = old->AwaitClaim("seat", waiter_, anything);
  Store& store = next->store();
  ForgetLaunch(store, "old", waiter_);
  const Claim claim = next->AwaitClaim("seat", waiter_, anything);
  AwaitClaimed(*old, claim);
  EXPECT_TRUE(deposed->superseded());
  EXPECT_EQ(store.Commit({.guards = {deposed->guard()}, .puts = {{"x", "1"}}}, waiter_).outcome,
            CommitResult::Outcome::kGuardFailed);
  deposed.reset();
  EXPECT_EQ(Decode<Member>(store.Get(std::string(keys::kSeats) + "seat", waiter_).value()).id,
            next->self().id);
}

TEST_F(MembershipTest, ASilentHoldersSeatIsKeptForALeaseFromThoseWhoHaveJustCome) {
  Join()->store().Commit({.puts = {{std::string(keys::kTenures) + "seat", "{}"}}}, waiter_);
  const Clock::time_point start = Clock::now();
  Join()->AwaitClaim("seat", waiter_, anything);
  EXPECT_GE(Since(start), Seconds(2));
}

TEST_F(MembershipTest, ASeatThatIsGivenUpWhileTheStoreIsDownIsFreedLater) {
  const auto holder = Join();
  std::optional<Claim> claim = holder->AwaitClaim("seat", waiter_, anything);
  etcd_.Kill(0);
  claim.reset();
  etcd_.Restart(0);
  const auto next = Join();
  const Claim second = next->AwaitClaim("seat", waiter_, anything);
  EXPECT_EQ(AwaitClaimed(*holder, second)->seat("seat").holder->id, next->self().id);
}

TEST_F(MembershipTest, AWipedStoreIsNoticedAndTheNextClusterIsUntouched) {
  const auto old = Join();
  const Claim claim = old->AwaitClaim("seat", waiter_, anything);
  ConnectToStore(StoreAddress::Parse(etcd_.address()))
      ->Commit({.deletes = {KeyRange::Under("")}}, waiter_);
  const auto next = Join();
  EXPECT_TRUE(FailsWith<StoreWiped>({"was wiped", etcd_.address()}, [&] {
    old->Await([](const Roster& /*roster*/) { return false; }, waiter_, anything);
  }));
  EXPECT_EQ(next->store().List("", waiter_).entries.size(), 1U);
}

}  // namespace
}  // namespace gradwell
