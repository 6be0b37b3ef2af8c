#include "shard/snapshot.h"

#include <gtest/gtest.h>

#include "base/random.h"
#include "client/exchange.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

// Sends the same updates, through the client's own encoding, to any shards.
class Updater {
 public:
  Updater() { Reopen(); }

  void Declare(const Spec& spec, const std::vector<Shard*>& shards) {
    for (const wire::Action action : {wire::DECLARE, wire::SEAL}) {
      plan_.Add(ShardId{0}, {action, {&spec, KeyOf(spec.name), Term{1}}});
      Send(shards);
    }
  }

  void Push(const Spec& spec, const std::vector<Shard*>& shards) {
    std::vector<uint64_t> ids(spec.is_table ? 1 + random_.Below(500) : 1);
    for (uint64_t& id : ids) id = random_.Below(20'000);
    std::vector<float> gradients(ids.size() * spec.elements());
    for (float& value : gradients) value = static_cast<float>(random_.Unit());
    const Target target = {&spec, KeyOf(spec.name)};
    spec.is_table ? plan_.WriteRows(target, wire::PUSH, ids, gradients)
                  : plan_.WriteBlocks(target, wire::PUSH, std::as_bytes(std::span(gradients)));
    Send(shards);
  }

  void Reopen() { exchange_.emplace(routing_, plan_, StreamId{random_.Next()}); }

 private:
  void Send(const std::vector<Shard*>& shards) {
    wire::Request request;
    wire::Pieces pieces;
    for (exchange_->Begin({}, 0); exchange_->NextRequest(0, request, pieces);
         exchange_->OnReplyComplete(0)) {
      pieces.CopyAllTo(buffer_.Resize(pieces.size()).data());
      for (Shard* shard : shards) {
        Bytes payload = buffer_.bytes();
        Answers answers;
        int parts_run = 0;
        shard->Execute(request, request.sections(0), payload, answers, parts_run);
      }
    }
    plan_.Clear();
  }

  Random random_{1};
  Routing routing_ = Routing::To({{{}}, {{.members = {{}}}}});
  Plan plan_{1};
  std::optional<Exchange> exchange_;
  Buffer buffer_;
};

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

  SnapshotWriter writer(original, /*chunk_bytes=*/1000);
  SnapshotReader reader;
  size_t updates = 0;
  for (size_t chunks = 0; !writer.ended(); ++chunks) {
    wire::Chunk chunk;
    const Bytes bytes = writer.Next(chunk);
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
