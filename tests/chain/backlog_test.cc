#include "chain/backlog.h"

#include <gtest/gtest.h>

namespace gradwell {
namespace {

// Updates 11 to 14, each with its number as its stamp.
Backlog FourUpdates() {
  Backlog backlog(10, kMiB);
  for (uint64_t number = 11; number <= 14; ++number) {
    LogEntry entry;
    entry.update.set_stamp(number);
    backlog.Add(std::move(entry));
  }
  return backlog;
}

TEST(Backlog, GivesACopyExactlyWhatItLacks) {
  const std::deque<LogEntry> missed = FourUpdates().TakeAfter(12).value();
  ASSERT_EQ(missed.size(), 2U);
  EXPECT_EQ(missed[0].update.stamp(), 13U);
  EXPECT_EQ(FourUpdates().TakeAfter(10).value().size(), 4U);
  EXPECT_TRUE(FourUpdates().TakeAfter(14).value().empty());
  EXPECT_FALSE(FourUpdates().TakeAfter(9));
  EXPECT_FALSE(FourUpdates().TakeAfter(15));
}

TEST(Backlog, RefusesACopyThatMayHaveUpdatesOfAnEarlierHead) {
  Backlog backlog = FourUpdates();
  backlog.NoteNewHead(12);
  EXPECT_FALSE(backlog.TakeAfter(13));
  EXPECT_TRUE(backlog.TakeAfter(12));
}

TEST(Backlog, KeepsItsOwnCopyOfTheInputsUpToItsLimit) {
  std::string input(40 * kKiB, 'a');
  Backlog backlog(0, 64 * kKiB);
  EXPECT_TRUE(backlog.Add({.inputs = {AsBytes(input)}}));
  EXPECT_FALSE(backlog.Add({.inputs = {AsBytes(input)}}));
  input.assign(input.size(), 'b');
  EXPECT_EQ(AsText(backlog.TakeAfter(0).value().at(0).inputs.at(0)), std::string(40 * kKiB, 'a'));
}

}  // namespace
}  // namespace gradwell
