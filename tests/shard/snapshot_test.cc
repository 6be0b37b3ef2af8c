#include "shard/snapshot.h"

#include <gtest/gtest.h>

#include "support/updater.h"

namespace gradwell {
namespace {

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
    wire::Chunk chunk;
    Buffer taken;
    writer.Next(chunk, taken);
    const Bytes bytes = taken.bytes();
    Buffer padded;
    CopyBytes(bytes, padded.Resize(wire::Padded(bytes.size())).data());
    reader.Take(chunk, padded.bytes(), copy);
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
