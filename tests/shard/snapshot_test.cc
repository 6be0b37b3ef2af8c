#include "shard/snapshot.h"

#include <gtest/gtest.h>

#include "support/updater.h"

namespace gradwell {
namespace {

// Returns the chunk.
wire::Chunk CopyChunk(SnapshotWriter& writer, SnapshotReader& reader, Shard& copy) {
  wire::Chunk chunk;
  Buffer taken;
  writer.Next(chunk, taken);
  Buffer padded;
  CopyBytes(taken.bytes(), padded.Resize(wire::Padded(taken.bytes().size())).data());
  reader.Take(chunk, padded.bytes(), copy);
  return chunk;
}

// Parameters that are trained, dropped, made again, reset, and given other settings, at random.
class ChangingModel {
 public:
  ChangingModel(uint64_t seed, Shard& shard) : random_(seed), updater_(seed) {
    for (const char* name : {"a", "b", "c"}) {
      const Spec& spec = specs_.emplace_back(Draw(name));
      updater_.Declare(spec, {&shard});
      for (int i = 0; i < 3; ++i) updater_.Push(spec, {&shard}, 100, 300);
    }
  }

  // One update, or the three that replace a parameter.
  void Change(const std::vector<Shard*>& shards) {
    Spec& spec = specs_[random_.Below(specs_.size())];
    switch (random_.Below(12)) {
      case 0:
        updater_.Drop(spec, shards);
        spec = Draw(spec.name);
        return updater_.Declare(spec, shards);
      case 1: return updater_.Control(wire::RESET_OPTIMIZER, spec, shards);
      case 2: DrawSettings(spec); return updater_.Configure(spec, shards);
      default: return updater_.Push(spec, shards, 100, 300);
    }
  }

 private:
  Spec Draw(std::string name) {
    const bool is_table = random_.Below(4) != 0;
    Spec spec = {.name = std::move(name),
                 .is_table = is_table,
                 .shape = {static_cast<int64_t>(1 + random_.Below(is_table ? 4 : 100'000))}};
    DrawSettings(spec);
    return spec;
  }

  // Each changes the layout of a row.
  void DrawSettings(Spec& spec) {
    spec.rule = Rule::From(SGD{.lr = 0.1, .momentum = random_.Below(2) == 0 ? 0.0 : 0.5});
    if (spec.is_table) spec.retention.max_rows = random_.Below(2) * 1000;
  }

  Random random_;
  Updater updater_;
  std::vector<Spec> specs_;
};

TEST(SnapshotTest, ACopyEndsEqualAlthoughParametersAreDroppedAndRebuiltMeanwhile) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    MemoryPool pool;
    Shard original(ShardId{0}, 1, pool);
    Shard copy(ShardId{0}, 1, pool);
    ChangingModel model(seed, original);
    SnapshotWriter writer = SnapshotWriter::Live(original, /*chunk_bytes=*/500);
    for (SnapshotReader reader; !writer.ended();) {
      CopyChunk(writer, reader, copy);
      if (!writer.in_head()) model.Change({&original, &copy});
    }
    ASSERT_EQ(copy.Digest(), original.Digest()) << "seed " << seed;
  }
}

TEST(SnapshotTest, AFrozenShardKeepsWhatIsDroppedOrRebuiltMeanwhile) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    MemoryPool pool;
    Shard original(ShardId{0}, 1, pool);
    Shard copy(ShardId{0}, 1, pool);
    ChangingModel model(seed, original);
    // Each file after the first may build on the one before.
    for (const uint64_t file : {1, 2, 3}) {
      const uint64_t digest = original.Digest();
      const wire::ShardHead head = original.Freeze(FileId{file}, FileId{file - 1});
      SnapshotWriter writer = SnapshotWriter::Frozen(original, head, /*chunk_bytes=*/2000);
      for (SnapshotReader reader; !writer.ended(); CopyChunk(writer, reader, copy))
        model.Change({&original});
      original.Thaw();
      ASSERT_EQ(copy.Digest(), digest) << "seed " << seed << ", file " << file;
    }
  }
}

TEST(SnapshotTest, ACopyThatIsTakenUnderUpdatesEndsEqualAndStaysSo) {
  const std::vector<Spec> specs = {
      {.name = "table",
       .is_table = true,
       .shape = {3},
       .rule = Rule::From(Adam{}),
       .init = RowInit::From(Normal{})},
      {.name = "tensor", .shape = {150'001}, .rule = Rule::From(Adam{})},
      {.name = "late", .is_table = true, .shape = {1}, .rule = Rule::From(Adagrad{})}};
  MemoryPool pool;
  Shard original(ShardId{0}, 1, pool);
  Shard copy(ShardId{0}, 1, pool);
  Updater updater;
  for (size_t i = 0; i < 2; ++i) updater.Declare(specs[i], {&original});
  for (size_t i = 0; i < 40; ++i) {
    updater.Reopen();
    updater.Push(specs[i % 20 == 0 ? 1 : 0], {&original});
  }

  SnapshotWriter writer = SnapshotWriter::Live(original, /*chunk_bytes=*/1000);
  SnapshotReader reader;
  size_t updates = 0;
  for (size_t chunks = 0; !writer.ended(); ++chunks) {
    const wire::Chunk chunk = CopyChunk(writer, reader, copy);
    if (writer.in_head() || (chunk.rows() > 0 && chunks % 10 != 0)) continue;
    if (updates++ == 0) updater.Declare(specs[2], {&original, &copy});
    for (const Spec& spec : specs) updater.Push(spec, {&original, &copy});
  }
  EXPECT_GT(updates, 20U);
  EXPECT_EQ(copy.Digest(), original.Digest());

  for (const Spec& spec : specs) {
    updater.Reopen();
    updater.Push(spec, {&original, &copy});
    EXPECT_EQ(copy.Digest(), original.Digest());
  }
  updater.Push(specs[0], {&original});
  EXPECT_NE(copy.Digest(), original.Digest());
}

}  // namespace
}  // namespace gradwell
