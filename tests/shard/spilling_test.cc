#include <gtest/gtest.h>

#include <deque>
#include <numeric>

#include "param/trimming.h"
#include "shard/snapshot.h"
#include "support/memory_disk.h"
#include "support/updater.h"

namespace gradwell {
namespace {

struct DiskFailed {};

// A shard with next to no memory for rows. Its reads and their results come when the test says.
struct SpillingShard {
  explicit SpillingShard(size_t limit_bytes = 64 * kMiB, size_t target_bytes = 0)
      : file(std::unique_ptr<SpillDisk>(disk),
             {.target_bytes = target_bytes, .block_bytes = 512, .min_record_bytes = 0},
             [](const std::string&) { throw DiskFailed(); }),
        pool(limit_bytes, &file) {}

  void Trim() {
    std::vector<RowStore*> stores;
    shard.ListSpillable(stores);
    gradwell::Trim(stores, pool, &fetcher);
  }
  void RunOneJob() {
    if (jobs.empty()) return;
    const std::function<void()> job = std::move(jobs.front());
    jobs.pop_front();
    job();
  }
  void Settle() {
    for (int i = 0; i < 4; ++i) {
      Trim();
      file.Flush();
      while (!jobs.empty()) RunOneJob();
    }
  }
  RowStore& rows(const Spec& spec) {
    return shard.parameter(KeyOf(spec.name))->table()->store(TableRows::kRows);
  }

  MemoryDisk* disk = new MemoryDisk;
  SpillFile file;
  MemoryPool pool;
  Fetcher fetcher{[this](std::function<void()> wait, std::function<void()> finish) {
    jobs.push_back(std::move(wait));
    jobs.push_back(std::move(finish));
  }};
  std::deque<std::function<void()>> jobs;
  Shard shard{ShardId{0}, 1, pool};
};

Spec DrawTable(Random& random) {
  Spec spec = {.name = "table",
               .is_table = true,
               .shape = {static_cast<int64_t>(1 + random.Below(9))},
               .rule = Rule::From(Adagrad{}),
               .init = RowInit::From(Normal{}),
               .storage = std::array{Storage::kFloat32, Storage::kFloat16,
                                     Storage::kBFloat16}[random.Below(3)]};
  if (random.Below(2) == 0) spec.retention = {1 + static_cast<uint32_t>(random.Below(2)), 0, 600};
  return spec;
}

// Returns whether there was one.
bool PassChunk(SnapshotWriter& writer, SnapshotReader& reader, SpillingShard& copy) {
  wire::Chunk chunk;
  Buffer taken;
  if (!writer.Next(chunk, taken)) return false;
  Buffer padded;
  CopyBytes(taken.bytes(), padded.Resize(wire::Padded(taken.bytes().size())).data());
  reader.Take(chunk, padded.bytes(), copy.shard);
  copy.shard.GiveWay(/*may_wait=*/true);
  return true;
}

// The same updates go to a shard that spills and one that does not, among the disk's work.
struct Twins {
  explicit Twins(uint64_t seed) : random(seed), updater(seed), spec(DrawTable(random)) {
    updater.Declare(spec, both);
    for (int i = 0; i < 100; ++i) Push();
    spilling.Settle();
  }

  void Push() { updater.Push(spec, both, 40, 1000); }
  void Step() {
    switch (random.Below(6)) {
      case 0: return Push();
      case 1: return spilling.Trim();
      case 2: return spilling.file.Flush();
      case 3:
        if (random.Below(300) == 0) updater.Control(wire::RESET_OPTIMIZER, spec, both);
        return;
      default: return spilling.RunOneJob();
    }
  }

  Random random;
  Updater updater;
  Spec spec;
  SpillingShard spilling;
  MemoryPool pool;
  Shard plain{ShardId{0}, 1, pool};
  std::vector<Shard*> both = {&spilling.shard, &plain};
};

TEST(SpillingTest, ItChangesNoBitAndTheFileDoesNotGrowWithRewrites) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Twins twins(seed);
    for (int i = 0; i < 6000; ++i) twins.Step();
    twins.spilling.Settle();
    const RowStore& rows = twins.spilling.rows(twins.spec);
    EXPECT_LT(rows.cached_bytes(), rows.bytes() / 2);
    ASSERT_EQ(twins.spilling.shard.Digest(), twins.plain.Digest()) << "seed " << seed;
    const size_t stored = rows.bytes() + rows.size() * RowLog::kHeaderBytes;
    EXPECT_LT(twins.spilling.file.used_bytes(), 5 * stored / 2) << "seed " << seed;
  }
}

TEST(SpillingTest, CheckpointsAreOfOneMomentAndNeverWaitForTheDisk) {
  uint64_t continued = 0;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Twins twins(seed);
    SpillingShard& own = twins.spilling;
    SpillingShard copy;
    bool is_taking = false;
    own.disk->before_call = [&] { EXPECT_FALSE(is_taking) << "seed " << seed; };
    for (const uint64_t file : {1, 2, 3, 4, 5, 6}) {
      const uint64_t digest = twins.plain.Digest();
      const wire::ShardHead head = own.shard.Freeze(FileId{file}, FileId{file - 1});
      continued += head.parameters(0).continued() && twins.spec.has_ages() ? 1 : 0;
      SnapshotWriter writer = SnapshotWriter::Frozen(own.shard, head, 2000, &own.fetcher);
      for (SnapshotReader reader; !writer.ended(); own.RunOneJob()) {
        is_taking = true;
        PassChunk(writer, reader, copy);
        is_taking = false;
        twins.Step();
      }
      own.shard.Thaw();
      ASSERT_EQ(copy.shard.Digest(), digest) << "seed " << seed << ", file " << file;
    }
  }
  EXPECT_GT(continued, 10U);
}

TEST(SpillingTest, ANewCopyEndsEqual) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Twins twins(seed);
    // A copy that is not whole needs the sender's evictions, which a chain would pass on.
    twins.spec.retention.max_rows *= 2;
    twins.updater.Configure(twins.spec, twins.both);
    SpillingShard copy;
    SnapshotWriter writer =
        SnapshotWriter::Live(twins.spilling.shard, 1000, &twins.spilling.fetcher);
    SnapshotReader reader;
    while (writer.in_head()) PassChunk(writer, reader, copy);
    twins.both.push_back(&copy.shard);
    for (; !writer.ended(); twins.Step()) PassChunk(writer, reader, copy);
    ASSERT_EQ(copy.shard.Digest(), twins.plain.Digest()) << "seed " << seed;
  }
}

TEST(SpillingTest, RowsInUseStayThroughAScanAndAFloodOfOthers) {
  const Spec spec = {.name = "t", .is_table = true, .shape = {32}, .rule = Rule::From(SGD{})};
  SpillingShard own(64 * kMiB, kMiB);
  Updater updater;
  updater.Declare(spec, {&own.shard});
  std::vector<uint64_t> hot(500);
  std::iota(hot.begin(), hot.end(), 0);
  const auto are_in_memory = [&] {
    Fetch fetch(&own.fetcher, Fetch::kUpdate);
    own.shard.parameter(KeyOf("t"))->table()->Want(hot, fetch);
    return !fetch.Start();
  };
  for (int i = 0; i < 300; ++i) {
    updater.Push(spec, {&own.shard}, 200, 100'000);
    updater.Push(spec, {&own.shard}, 200, hot.size());
    const bool were_in_memory = are_in_memory();
    ASSERT_TRUE(were_in_memory || i < 150) << i;
    own.Settle();
  }
  const size_t cached = own.rows(spec).cached_bytes();
  ASSERT_LT(3 * cached, own.rows(spec).bytes());
  own.shard.Digest();
  EXPECT_LE(own.rows(spec).cached_bytes(), cached + 64 * kKiB);  // For slabs that are partly used.
  EXPECT_TRUE(are_in_memory());
}

TEST(SpillingTest, ADamagedRecordIsNeverUsed) {
  int failures = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Twins twins(seed);
    std::vector<std::byte>& bytes = twins.spilling.disk->bytes;
    bytes[twins.random.Below(twins.spilling.file.used_bytes())] ^= std::byte{4};
    try {
      for (int i = 0; i < 300; ++i) twins.Step();
      ASSERT_EQ(twins.spilling.shard.Digest(), twins.plain.Digest()) << "seed " << seed;
    } catch (const DiskFailed&) {
      ++failures;
    }
  }
  EXPECT_GT(failures, 50);
}

TEST(SpillingTest, AFullDiskRefusesWritesAndLosesNothing) {
  const Spec spec = {.name = "t", .is_table = true, .shape = {64}, .rule = Rule::From(Adagrad{})};
  SpillingShard own(kMiB, kMiB / 2);
  own.disk->capacity = kMiB;
  MemoryPool pool;
  Shard plain(ShardId{0}, 1, pool);
  Updater updater;
  updater.Declare(spec, {&own.shard, &plain});
  const auto push_many = [&](Updater& sender) {
    for (int i = 0; i < 200; ++i, own.Settle()) sender.Push(spec, {&own.shard, &plain}, 100, 9000);
  };
  EXPECT_THROW(push_many(updater), wire::Refused);
  EXPECT_GT(plain.bytes(), 3 * kMiB / 2);
  const ParameterKey key = KeyOf(spec.name);
  EXPECT_EQ(own.shard.parameter(key)->Digest(), plain.parameter(key)->Digest());

  own.disk->capacity = SIZE_MAX;
  own.Settle();
  Updater next(2);
  push_many(next);
  EXPECT_EQ(own.shard.parameter(key)->Digest(), plain.parameter(key)->Digest());
}

}  // namespace
}  // namespace gradwell
