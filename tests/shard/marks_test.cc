#include "shard/marks.h"

#include <gtest/gtest.h>

#include "base/random.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

enum class MarkVerdict { kApplied, kRepeated, kGap, kExpired };

// What a shard would do with a whole update.
MarkVerdict Offer(Marks& marks, const wire::Request& request, uint64_t number) {
  try {
    Mark& mark = marks.ForWrite(request, number);
    if (mark.LeavesGap({number})) return MarkVerdict::kGap;
    if (Position{number} < mark.next()) return MarkVerdict::kRepeated;
    mark.AdvanceTo({number + 1});
    return MarkVerdict::kApplied;
  } catch (const wire::Refused& refused) {
    EXPECT_EQ(refused.reason(), wire::Refusal::EXPIRED);
    return MarkVerdict::kExpired;
  }
}

wire::Request OfTask(uint64_t dataset, uint64_t ordinal, uint64_t floor) {
  wire::Request request;
  request.mutable_task()->set_dataset(dataset);
  request.mutable_task()->set_ordinal(ordinal);
  request.mutable_task()->set_floor(floor);
  return request;
}

wire::Request OfClient(uint64_t stream, uint64_t stamp) {
  wire::Request request;
  request.set_stream(stream);
  request.set_stamp(stamp);
  return request;
}

TEST(MarksTest, ATasksBatchesAreTakenOnceAndInOrderFromAnyone) {
  Marks marks;
  EXPECT_EQ(Offer(marks, OfTask(1, 5, 0), 2), MarkVerdict::kGap);
  EXPECT_EQ(Offer(marks, OfTask(1, 5, 0), 1), MarkVerdict::kApplied);
  EXPECT_EQ(Offer(marks, OfTask(1, 5, 3), 1), MarkVerdict::kRepeated);
  EXPECT_EQ(Offer(marks, OfTask(2, 5, 0), 1), MarkVerdict::kApplied) << "another dataset";
  EXPECT_EQ(marks.AppliedBatches(OfTask(1, 5, 0).task()), 1U);
  EXPECT_EQ(marks.AppliedBatches(OfTask(1, 6, 0).task()), 0U);
}

TEST(MarksTest, TheFloorStandsInForFinishedTasks) {
  Marks marks;
  for (uint64_t task = 0; task < 1000; ++task) Offer(marks, OfTask(1, task, task - task % 10), 1);
  EXPECT_EQ(marks.size(), 10U);
  // From a trainer that has slept since its grant, and so knows only an old floor.
  for (const uint64_t batch : {1, 2, 70})
    EXPECT_EQ(Offer(marks, OfTask(1, 7, 0), batch), MarkVerdict::kRepeated);
  EXPECT_GT(marks.AppliedBatches(OfTask(1, 7, 0).task()), uint64_t{1} << 60);
  EXPECT_EQ(marks.size(), 10U);
}

// Clients that idle for any time, and old updates that turn up again at any time.
TEST(MarksTest, ExpiryBoundsMemoryAndNeverDoublesOrRefusesANewUpdate) {
  constexpr size_t kLimit = 16;
  Marks marks(kLimit);
  Random random(1);
  std::vector<uint64_t> sent(100);
  std::vector<std::pair<wire::Request, uint64_t>> history;
  size_t expired = 0;
  for (uint64_t now = 1; now < 20'000; ++now) {
    const uint64_t stream = random.Below(1 + random.Below(sent.size()));
    const auto& [request, number] = history.emplace_back(OfClient(stream, now), ++sent[stream]);
    ASSERT_EQ(Offer(marks, request, number), MarkVerdict::kApplied);
    const auto& [old, old_number] =
        history[history.size() - 1 - random.Below(std::min<size_t>(history.size(), 60))];
    const MarkVerdict again = Offer(marks, old, old_number);
    ASSERT_TRUE(again == MarkVerdict::kRepeated || again == MarkVerdict::kExpired);
    expired += again == MarkVerdict::kExpired ? 1 : 0;
    ASSERT_LE(marks.size(), kLimit);
  }
  EXPECT_GT(expired, 100U);
}

}  // namespace
}  // namespace gradwell
