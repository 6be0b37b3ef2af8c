// Stories of one or two processes and the store, with no thread or clock.
#include "membership/lease_keeper.h"

#include <gtest/gtest.h>

#include "records/keys.h"
#include "store/memory_store.h"

namespace gradwell {
namespace {

class LeaseKeeperTest : public testing::Test {
 protected:
  static constexpr std::chrono::seconds kTtl{4};

  static LeaseKeeper NewProcess(uint64_t id) {
    return {{.role = roles::kTrainer, .id = id}, kTtl, /*restores=*/0};
  }

  Roster roster() const {
    std::map<std::string, Entry> entries;
    for (const Entry& entry : store_.List(KeyRange::Under(keys::kRoster)).entries)
      entries[entry.key] = entry;
    return Roster::Of(entries, store_.revision(), nullptr);
  }
  std::optional<uint64_t> holder() const {
    const std::optional<Member> member = roster().seat("job").holder;
    return member ? std::optional(member->id) : std::nullopt;
  }

  // Only those processes reach the store meanwhile.
  void Pass(Seconds time, std::initializer_list<LeaseKeeper*> processes) {
    for (const Clock::time_point end = After(now_, time); now_ < end;) {
      now_ += std::chrono::milliseconds(250);
      store_.AdvanceTo(now_);
      for (LeaseKeeper* process : processes) {
        while (const std::optional<StoreRequest> request = process->Next(roster(), now_))
          Serve(*process, *request);
      }
    }
  }
  void Serve(LeaseKeeper& process, const StoreRequest& request) {
    const StoreReply reply = Perform(store_, request);
    process.OnReply(reply, roster(), {}, now_);
  }

  std::optional<LeaseKeeper::Bid> BidOf(const LeaseKeeper& process) {
    return process.BidFor("job", roster().seat("job"), ++nonces_, {}, now_);
  }
  Revision Win(LeaseKeeper& process, LeaseKeeper::Bid bid) {
    std::optional<CommitResult> result;
    while (!result) result = bid.commit.OnReply(Perform(store_, bid.commit.request()));
    return process.OnResult(bid, *result).value();
  }

  MemoryStore store_;
  Clock::time_point now_;
  uint64_t nonces_ = 100;
  LeaseKeeper first_ = NewProcess(1);
  LeaseKeeper second_ = NewProcess(2);
};

TEST_F(LeaseKeeperTest, AnOutageLeavesASeatWithItsHolderThoughAnotherComesBackFirst) {
  Pass(2 * kTtl, {&first_, &second_});
  const Revision tenure = Win(first_, BidOf(first_).value());

  Pass(2 * kTtl, {});
  EXPECT_EQ(holder(), std::nullopt);
  Pass(kTtl / 2, {&second_});
  EXPECT_FALSE(BidOf(second_));

  Pass(kTtl / 2, {&first_, &second_});
  EXPECT_EQ(holder(), 1U);
  EXPECT_FALSE(roster().IsSuperseded("job", tenure));
}

TEST_F(LeaseKeeperTest, AHolderThatWasReplacedWhileSilentDoesNotComeBack) {
  Pass(2 * kTtl, {&first_, &second_});
  const Revision tenure = Win(first_, BidOf(first_).value());

  Pass(2 * kTtl, {&second_});
  Win(second_, BidOf(second_).value());

  Pass(kTtl, {&first_, &second_});
  EXPECT_EQ(holder(), 2U);
  EXPECT_TRUE(roster().IsSuperseded("job", tenure));
}

TEST_F(LeaseKeeperTest, ABidThatArrivesAfterItsSeatWasGivenUpDoesNotKeepIt) {
  Pass(2 * kTtl, {&first_, &second_});
  LeaseKeeper::Bid bid = BidOf(first_).value();
  const StoreRequest late = bid.commit.request();
  bid.commit.OnReply(CommitResult{CommitResult::Outcome::kUnknown});
  const Revision tenure = Win(first_, bid);
  first_.Forget(tenure);
  store_.Commit(Vacate("job", tenure));

  Perform(store_, late);
  EXPECT_EQ(holder(), 1U);

  Pass(kTtl / 2, {&first_, &second_});
  Win(second_, BidOf(second_).value());
  EXPECT_EQ(holder(), 2U);
}

TEST_F(LeaseKeeperTest, ARegistrationThatArrivesLateDoesNotEndTheEntry) {
  Serve(first_, first_.Next(roster(), now_).value());
  const StoreRequest late = first_.Next(roster(), now_).value();
  first_.OnReply(CommitResult{CommitResult::Outcome::kUnknown}, roster(), {}, now_);
  Pass(kTtl / 2, {&first_});

  Perform(store_, late);
  Pass(2 * kTtl, {&first_});
  EXPECT_EQ(store_.List(KeyRange::Only(keys::Member(1))).entries.size(), 1U);
}

}  // namespace
}  // namespace gradwell
