#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "base/random.h"
#include "base/temporary_directory.h"
#include "streams/file_watcher.h"
#include "streams/log_reading.h"
#include "streams/log_watcher.h"

namespace gradwell {
namespace {

namespace fs = std::filesystem;

// Stands for the master.
class Looks {
 public:
  explicit Looks(Cursor start = {}) : cursor_(std::move(start)) {}

  wire::Findings By(Watcher& watcher, uint32_t room = wire::kMostSegmentsInLook) {
    wire::Look look;
    look.set_version(version_);
    look.set_room(room);
    wire::Findings findings = watcher.Look(look, cursor_, [] {});
    EXPECT_LE(findings.ByteSizeLong(), wire::kMaxLookBytes + 16 * kKiB);
    EXPECT_LE(findings.cursor_size(), wire::kMostPagesInLook);
    EXPECT_LE(findings.segments_size(), room);
    for (const wire::CursorPage& page : findings.cursor()) cursor_[page.number()] = page.contents();
    version_ += findings.cursor().empty() ? 0 : 1;
    return findings;
  }

  size_t cursor_bytes() const {
    size_t bytes = 0;
    for (const auto& [number, page] : cursor_) bytes += page.size();
    return bytes;
  }

 private:
  Cursor cursor_;
  uint64_t version_ = 0;
};

struct EmptyLog final : MessageLog {
  std::string Name() override { return "a log"; }
  std::vector<Offsets> Held() override { return held; }
  std::vector<Message> Read(std::span<const Offsets> ranges) override {
    std::vector<Message> firsts;
    for (const Offsets& range : ranges) firsts.push_back({range.partition, range.first});
    return firsts;
  }

  std::vector<Offsets> held;
};

TEST(LogWatcherTest, SegmentsCoverEveryOffsetOnceInWholeBatches) {
  Random random(1);
  const auto log = std::make_shared<EmptyLog>();
  LogWatcher watcher(log, {.batch_size = 7, .passes = 1}, /*max_wait=*/Seconds(1));
  Looks looks(StartOfLog(*log));
  MessageLog::Position taken;
  for (int step = 0; step < 1000; ++step) {
    if (random.Below(100) == 0) log->held.push_back({static_cast<int32_t>(log->held.size())});
    for (MessageLog::Offsets& each : log->held) each.end += random.Below(1 << random.Below(12));
    const wire::Findings findings = looks.By(watcher, random.Below(3));
    for (const wire::Segment& segment : findings.segments()) {
      uint64_t rows = 0;
      for (const wire::OffsetRange& range : segment.offsets()) {
        ASSERT_EQ(DecodePosition(segment.position()).at(range.partition()), range.first());
        ASSERT_EQ(std::exchange(taken[range.partition()], range.end()), range.first());
        rows += range.end() - range.first();
      }
      ASSERT_EQ(rows, segment.batches() * 7);
    }
    uint64_t left = 0;
    for (const MessageLog::Offsets& each : log->held) left += each.end - taken[each.partition];
    ASSERT_EQ(findings.waiting_rows(), left);
  }
}

class FileWatcherTest : public testing::Test {
 protected:
  FileWatcher NewWatcher(uint64_t batch_size) const {
    return {{logs_}, {.batch_size = batch_size, .passes = 1}, {}, Seconds(0), Seconds(0)};
  }

  void Write(int count) {
    fs::create_directories(logs_);
    for (int i = 0; i < count; ++i, ++written_)
      std::ofstream(fmt::format("{}/{}.csv", logs_, written_)) << "n,x\n" << written_ << ",0\n";
  }

  // Until one of them, chosen at random, finds no more.
  void Drain(std::span<FileWatcher> watchers) {
    for (bool has_more = true; has_more;) {
      const wire::Findings findings = looks_.By(watchers[random_.Below(watchers.size())]);
      for (const wire::Segment& segment : findings.segments()) {
        for (const IndexedFile& file : Manifest::Decode(segment.manifest()).files)
          ASSERT_TRUE(taken_.insert(file.layout.path).second) << file.layout.path;
      }
      has_more = findings.has_more();
    }
    ASSERT_EQ(taken_.size(), written_);
  }

  TemporaryDirectory scratch_;
  const std::string logs_ = scratch_.path() + "/logs";
  Random random_{1};
  Looks looks_;
  std::set<std::string> taken_;
  size_t written_ = 0;
};

TEST_F(FileWatcherTest, TrainersThatTakeTurnsTakeEachFileOnce) {
  std::array watchers = {NewWatcher(200), NewWatcher(200)};
  for (const int count : {1, 700, 3, 300}) {
    Write(count);
    Drain(watchers);
  }
}

TEST_F(FileWatcherTest, FilesThatAreAwayForAWhileAreNotTakenAgain) {
  std::array watchers = {NewWatcher(50)};
  Write(1500);
  Drain(watchers);
  fs::rename(logs_, logs_ + "-away");
  fs::create_directory(logs_);
  for (int look = 0; look < 10; ++look) Drain(watchers);
  fs::rename(logs_ + "-away", logs_);
  Drain(watchers);
}

TEST_F(FileWatcherTest, TheCursorDoesNotGrowWithFilesThatAreRemoved) {
  std::array watchers = {NewWatcher(50)};
  std::vector<size_t> sizes;
  for (int round = 0; round < 40; ++round) {
    Write(100);
    Drain(watchers);
    fs::remove_all(logs_);
    sizes.push_back(looks_.cursor_bytes());
  }
  EXPECT_LT(sizes.back(), sizes[9] * 3 / 2);
}

}  // namespace
}  // namespace gradwell
