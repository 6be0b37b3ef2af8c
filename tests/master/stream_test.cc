#include "master/stream.h"

#include <gtest/gtest.h>

#include "base/random.h"
#include "wire/frame.h"
#include "wire/stream_limits.h"

namespace gradwell {
namespace {

constexpr DatasetRecord kStream = {
    .id = DatasetId{7}, .tasks = DatasetRecord::kStreamTasks, .passes = 1, .is_stream = true};
constexpr TrainerId kOneLooker{1};
constexpr TrainerId kOtherLooker{2};

wire::Findings FindingsOf(uint64_t version, uint64_t tasks, const std::string& page = "page") {
  wire::Findings findings;
  findings.set_version(version);
  wire::Segment& segment = *findings.add_segments();
  segment.set_tasks(tasks);
  segment.set_batches(tasks);
  segment.set_rows(10 * tasks);
  findings.add_cursor()->set_contents(page);
  return findings;
}

void Report(Stream& stream, TrainerId trainer, const wire::Findings& findings,
            Clock::time_point now) {
  wire::TrainerNote note;
  *note.mutable_ask()->mutable_findings() = findings;
  stream.Take(trainer, note, now);
}

void StoreAll(Journal& journal) {
  journal.TakeChanges(0);
  journal.Stored();
}

TEST(StreamTest, OfTwoLooksFromOneCursorOnlyTheFirstCounts) {
  Stream stream("s", kStream, {}, /*patience=*/Seconds(2));
  const Clock::time_point start = Clock::now();
  ASSERT_TRUE(stream.OfferLook(kOneLooker, 0, start));
  EXPECT_FALSE(stream.OfferLook(kOtherLooker, 0, After(start, Seconds(1))));
  ASSERT_TRUE(stream.OfferLook(kOtherLooker, 0, After(start, Seconds(3))));
  Report(stream, kOtherLooker, FindingsOf(0, 3), start);
  Report(stream, kOneLooker, FindingsOf(0, 5), start);
  EXPECT_EQ(stream.journal().head().end(), 3);

  EXPECT_EQ(stream.journal().stored_end(), 0);
  EXPECT_FALSE(stream.OfferLook(kOtherLooker, 0, After(start, Seconds(9))));
  StoreAll(stream.journal());
  EXPECT_EQ(stream.journal().stored_end(), 3);
  Report(stream, kOneLooker, FindingsOf(0, 5), start);
  EXPECT_EQ(stream.journal().head().end(), 3);
}

TEST(StreamTest, ALargeCursorGoesInPiecesAndOnlyOnce) {
  wire::Journal stored;
  for (uint32_t number = 0; number < 5; ++number) {
    wire::CursorPage& page = *stored.add_cursor();
    page.set_number(number);
    page.set_contents(std::string(wire::kMaxCursorPageBytes / 2, 'x'));
  }
  Stream stream("s", kStream, stored, Seconds(2));
  for (const int pages : {2, 2, 1, 0}) {
    const wire::Look look = stream.OfferLook(kOneLooker, 0, Clock::now()).value();
    EXPECT_EQ(look.cursor_size(), pages);
    EXPECT_EQ(look.has_more_pages(), pages == 2);
  }
}

TEST(StreamTest, ABacklogStaysAtTheSource) {
  Stream stream("s", kStream, {}, Seconds(2));
  for (uint64_t version = 0; version < 2; ++version) {
    Report(stream, kOneLooker, FindingsOf(version, 600), Clock::now());
    StoreAll(stream.journal());
  }
  EXPECT_EQ(stream.OfferLook(kOneLooker, 0, Clock::now()).value().room(), 0);
  EXPECT_GT(stream.OfferLook(kOneLooker, 300, Clock::now()).value().room(), 0);
  EXPECT_EQ(stream.Read(300, Clock::now()).lag_rows, 9000);
  EXPECT_THROW(Report(stream, kOneLooker, FindingsOf(2, 0), Clock::now()), wire::ProtocolError);
}

// The keys that a master leaves are all that the next one has.
TEST(JournalTest, TheStoreKeepsUpAndCountsEachRowOnce) {
  Random random(1);
  Journal journal(kStream.id, {});
  std::map<std::string, std::string> keys;
  std::map<uint64_t, uint64_t> unread;
  uint64_t floor = 0;
  for (int step = 0; step < 500; ++step) {
    journal.Append(FindingsOf(0, 1 + random.Below(3), std::to_string(step)), 0);
    const uint64_t task = floor + random.Below(journal.head().end() - floor);
    wire::UnreadRows rows;
    rows.set_task(task);
    rows.set_rows(1 + random.Below(5));
    journal.SetAside(task, rows, "unfit", 0);
    unread[task] = std::max(unread[task], rows.rows());
    floor += random.Below(journal.head().end() - floor + 1);

    const Journal::Changes changes = journal.TakeChanges(floor);
    changes.last.value().Validate();
    for (const KeyRange& range : changes.last->deletes)
      std::erase_if(keys, [&](const auto& each) { return range.Contains(each.first); });
    for (const auto* puts : {&changes.first, &changes.last->puts}) {
      for (const Transaction::Put& put : *puts) keys[put.key] = put.value;
    }
    journal.Stored();
    wire::Journal merged;
    for (const auto& [key, value] : keys) ASSERT_TRUE(merged.MergeFromString(value));
    ASSERT_EQ(keys.size(), 2 + journal.From(floor).size());
    ASSERT_EQ(Journal(kStream.id, merged).Snapshot(floor).SerializeAsString(),
              journal.Snapshot(floor).SerializeAsString());
  }
  uint64_t total = 0;
  for (const auto& [task, rows] : unread) total += rows;
  EXPECT_EQ(journal.CountSetAside(), total);
}

}  // namespace
}  // namespace gradwell
