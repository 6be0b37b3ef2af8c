// Crashes, retention, and the choice of a checkpoint to restore.
#include "checkpoint/directory.h"

#include <gtest/gtest.h>

#include "base/atomic_file.h"
#include "base/checksum.h"
#include "checkpoint/choice.h"
#include "checkpoint/export.h"
#include "support/expect_error.h"
#include "support/one_shard.h"

namespace gradwell {
namespace {

using Trouble = MemoryFileSystem::Trouble;
using Numbers = std::vector<uint64_t>;

const Spec saved_table = {
    .name = "table", .is_table = true, .shape = {3}, .rule = Rule::From(Adam{})};

struct Series : OneShard {
  explicit Series(uint64_t seed = 1) : OneShard(seed) {
    updater.Declare(saved_table, {&shard});
    for (int i = 0; i < 8; ++i) updater.Push(saved_table, {&shard});
  }

  // One letter for each: f for a full one, i for an incremental one.
  void Take(std::string_view kinds, uint32_t keep) {
    for (const char kind : kinds) {
      updater.Push(saved_table, {&shard}, 20);
      digests.insert(shard.Digest());
      Write(kind == 'i');
      directory.Prune(latest, {keep});
    }
  }

  std::vector<std::string> Present() { return CheckpointsIn(disk, directory.path()); }
  Numbers PresentNumbers() {
    Numbers numbers;
    for (const std::string& path : Present()) numbers.push_back(CheckpointNumber(path));
    return numbers;
  }

  std::set<uint64_t> digests;
};

// Returns false once the trouble comes too late to matter.
bool SurvivesTroubleAfter(uint64_t changes, Trouble trouble, uint64_t seed) {
  Series series;
  series.disk.FailAfter(changes, trouble);
  try {
    series.Take("fiifif", /*keep=*/2);
    return false;
  } catch (const MemoryFileSystem::PowerLost&) {
    EXPECT_EQ(trouble, Trouble::kPower);
  } catch (const ResourceExhausted&) {
    EXPECT_EQ(trouble, Trouble::kSpace);
  }
  Random random(seed);
  series.disk.Reboot(random);
  const Numbers present = series.PresentNumbers();
  EXPECT_GE(present.empty() ? 0 : present.front(), CheckpointNumber(series.latest.path));
  for (const std::string& path : series.Present())
    EXPECT_TRUE(series.digests.contains(series.Load(path)->Digest()));

  series.Take("f", /*keep=*/1);
  EXPECT_EQ(series.disk.List(series.directory.path()).size(), 1U) << "what the crash left is gone";
  return true;
}

TEST(DirectoryTest, ACrashOrAFullDiskAtAnyStepLeavesOnlySoundCheckpointsAndLosesNone) {
  for (const Trouble trouble : {Trouble::kPower, Trouble::kSpace}) {
    uint64_t changes = 0;
    for (bool more = true; more && !HasFailure(); ++changes) {
      SCOPED_TRACE(changes);
      for (uint64_t seed = 0; seed < 4; ++seed)
        more = SurvivesTroubleAfter(changes, trouble, Mix64(changes, seed));
    }
    EXPECT_GT(changes, 70U);
  }
}

TEST(DirectoryTest, ACrashAtAnyStepOfAnExportLeavesTheOldModelOrTheNew) {
  Series series;
  const auto export_latest = [&] {
    AtomicFile file("/model", series.disk);
    ExportModel(series.disk, series.latest, file.draft(), [] {});
    file.Commit();
    return series.disk.ContentsOf("/model");
  };
  series.Take("f", 2);
  const Checkpoint first = series.latest;
  series.Take("i", 2);
  const Checkpoint second = series.latest;
  const uint64_t before = series.disk.changes();
  const std::string fresh = export_latest();
  const uint64_t steps = series.disk.changes() - before;
  for (uint64_t trial = 0; trial < 8 * steps; ++trial) {
    series.latest = first;
    const std::string old = export_latest();
    series.latest = second;
    series.disk.FailAfter(trial % steps, Trouble::kPower);
    bool returned = false;
    try {
      returned = export_latest() == fresh;
    } catch (const MemoryFileSystem::PowerLost&) {
      ASSERT_NE(old, fresh);
    }
    series.disk.Reboot(series.random);
    const std::string& found = series.disk.ContentsOf("/model");
    ASSERT_TRUE(found == fresh || (found == old && !returned)) << trial % steps;
  }
}

TEST(DirectoryTest, KeepsTheNewestTheirBasesAndOneThatSharesNoFile) {
  Series series;
  series.Take("fiii", 2);
  EXPECT_EQ(series.PresentNumbers(), Numbers({4, 3}));
  EXPECT_EQ(series.Load(series.latest.path)->Digest(), series.shard.Digest());
  series.Take("fii", 2);
  EXPECT_EQ(series.PresentNumbers(), Numbers({7, 6, 4}));
  for (const std::string& path : series.Present()) series.Load(path);
  series.Take("ff", 2);
  EXPECT_EQ(series.disk.List(series.directory.path()).size(), 2U);
}

TEST(DirectoryTest, AMasterThatIsBehindDeletesNothingNewerAndCannotFinishWhatWasDiscarded) {
  Series series;
  series.Take("f", 9);
  const Checkpoint first = series.latest;
  CheckpointDirectory::Draft stale = series.directory.Begin(7);
  series.Take("if", 9);
  series.directory.Prune(first, {1});
  Checkpoint late = first;
  late.path = stale.path();
  EXPECT_THROW(stale.Commit(late), Error);
  EXPECT_EQ(series.PresentNumbers(), Numbers({3, 2, 1}));
}

TEST(DirectoryTest, DeletesNothingThatAUserMadeOrKeeps) {
  Series series;
  series.Take("fi", 1);
  Checkpoint copy = series.latest;
  const std::string own_file = copy.shards[0].back().path;
  series.disk.MakeDirectory(copy.path = "/checkpoints/best");
  series.disk.Create(copy.shards[0].back().path = copy.path + Series::kFileName)
      ->Append(AsBytes(series.disk.ReadAll(own_file)));
  series.disk.Create(copy.path + "/manifest.json")->Append(AsBytes(copy.Encode()));
  series.disk.MakeDirectory("/checkpoints/checkpoint-500-20240115");
  const std::vector<std::string> own = {"/checkpoints/notes",
                                        "/checkpoints/checkpoint-500-20240115/model",
                                        series.latest.path + "/model"};
  for (const std::string& path : own) series.disk.Create(path);
  series.Take("f", 9);
  const std::string pinned = series.latest.path;
  series.Take("ff", 9);

  series.directory.Prune(series.latest, {.pinned = pinned});
  EXPECT_EQ(series.PresentNumbers(), Numbers({5, 3}));
  for (const std::string& path : own) EXPECT_TRUE(series.disk.SizeOf(path)) << path;
  for (const std::string& path : {copy.path, pinned})
    EXPECT_TRUE(series.digests.contains(series.Load(path)->Digest()));
}

TEST(DirectoryTest, GoesToTheFirstOfTwoClustersThatTakesACheckpoint) {
  Series series;
  for (const uint64_t owner : {1, 2}) series.directory.Claim(owner);
  series.directory.Hold(1);
  EXPECT_TRUE(FailsWith<Error>({"another cluster", ".owner-0000000000000001"},
                               [&] { series.directory.Hold(2); }));
  series.disk.Remove("/checkpoints/.owner-0000000000000001");
  series.directory.Hold(2);
  EXPECT_TRUE(series.directory.IsClaimedBy(2));
}

TEST(ChoiceTest, PassesOverWhatIsDamagedButNotWhatIsNewer) {
  Series series;
  series.Take("fff", 3);
  const std::vector<std::string> paths = series.Present();
  const auto choose = [&] {
    return CheckpointChoice().First(series.disk, series.Present()).value().path;
  };
  series.disk.Remove(paths[0] + "/manifest.json");
  EXPECT_EQ(choose(), paths[1]);

  std::string& manifest = series.disk.ContentsOf(paths[1] + "/manifest.json");
  const std::string sound = manifest;
  manifest.replace(manifest.find("\"version\": 2"), 12, "\"version\": 3");
  EXPECT_EQ(choose(), paths[2]);
  const size_t digits = manifest.find('"', manifest.find(':', manifest.find("checksum"))) + 1;
  WriteOwnChecksum(manifest, digits);
  EXPECT_TRUE(FailsWith({"version 3", "upgrade"}, choose));
  manifest = sound;

  series.disk.Remove(paths[1] + Series::kFileName);
  EXPECT_EQ(choose(), paths[2]);
  series.disk.ContentsOf(paths[2] + Series::kFileName).pop_back();
  EXPECT_TRUE(FailsWith<Damaged>({"every checkpoint", paths[0]}, choose));
}

TEST(ChoiceTest, LeavesOutWhatARewindMadeVoid) {
  Series series;
  series.Take("fff", 3);
  const std::vector<std::string> paths = series.Present();
  EXPECT_EQ(CheckpointsBehind(series.disk, "/checkpoints", {.latest = paths[1]}), paths);
  EXPECT_EQ(CheckpointsBehind(series.disk, "/checkpoints",
                              {.latest = paths[1], .generation = Generation{1}}),
            std::vector({paths[1], paths[2]}));
}

TEST(ChoiceTest, AManifestCannotNameAFileElsewhere) {
  Series series;
  series.Take("f", 1);
  series.latest.shards[0][0].path = "/checkpoints/../secret";
  series.disk.ContentsOf(series.latest.path + "/manifest.json") = series.latest.Encode();
  EXPECT_TRUE(FailsWith<Damaged>({"leads out"}, [&] { series.Load(series.latest.path); }));
}

}  // namespace
}  // namespace gradwell
