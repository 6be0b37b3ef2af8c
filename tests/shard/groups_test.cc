// Updates to many small tables, which travel in groups, through the client's own encoding.
#include <gtest/gtest.h>

#include "chain/shard_set.h"
#include "support/updater.h"

namespace gradwell {
namespace {

constexpr Copy kHead = {Incarnation{1}};
constexpr Copy kTail = {Incarnation{2}};

struct TableUpdate {
  const Spec* spec;
  std::vector<uint64_t> ids;
  std::vector<float> gradients;
};

// A chain of two copies of one shard.
class TwoCopies {
 public:
  TwoCopies(const std::vector<Spec>& specs, size_t head_memory) : head_pool_(head_memory) {
    for (ShardSet* each : {&head_, &tail_})
      each->Follow({{.epoch = Epoch{1}, .members = {kHead, kTail}}});
    Updater updater;
    for (const Spec& spec : specs)
      updater.Declare(spec, {head_.At(0).shard(), tail_.At(0).shard()});
    PassOn();
  }

  // Returns whether the head took all of the first `frames`.
  bool Send(const std::vector<TableUpdate>& updates, uint64_t batch, size_t piece_bytes,
            uint64_t frames = UINT64_MAX) {
    Plan plan(1, piece_bytes);
    plan.KeepTablesWhole();
    for (const auto& [spec, ids, gradients] : updates) {
      const Target target = {spec, KeyOf(spec->name)};
      if (spec->is_table) {
        plan.WriteRows(target, wire::PUSH, ids, gradients);
      } else {
        plan.WriteBlocks(target, wire::PUSH, std::as_bytes(std::span(gradients)));
      }
    }
    Exchange exchange(routing_, plan, StreamId{}, /*frame_weight=*/1);
    exchange.Begin({&task_, batch}, 0);
    wire::Request request;
    for (wire::Pieces pieces; frames-- > 0 && exchange.NextRequest(0, request, pieces);) {
      head_.Execute(request, Joined(pieces), answers_, {}, receipts_);
      PassOn();
      if (answers_.reply().has_refusal()) return false;
      exchange.OnReplyComplete(0);
    }
    return true;
  }

  uint64_t HeadDigest() { return head_.At(0).shard()->Digest(); }
  uint64_t TailDigest() { return tail_.At(0).shard()->Digest(); }

 private:
  static SharedPayload Joined(wire::Pieces& pieces) {
    auto buffer = std::make_shared<Buffer>();
    pieces.CopyAllTo(buffer->Resize(pieces.size()).data());
    return buffer;
  }

  void PassOn() {
    wire::Acks acks;
    for (StepFrame frame; head_.NextSteps(kTail, frame);) {
      tail_.OnSteps({}, frame.steps, Joined(frame.payload), {});
      if (tail_.NextAcks({}, acks)) head_.OnAcks(acks);
    }
  }

  MemoryPool head_pool_;
  MemoryPool tail_pool_;
  ShardSet head_{1, kHead, head_pool_};
  ShardSet tail_{1, kTail, tail_pool_};
  Routing routing_ = Routing::To({{{}}, {{.epoch = Epoch{1}, .members = {{}}}}});
  wire::TaskStream task_;
  Answers answers_;
  ShardSet::Receipts receipts_;
};

class GroupsTest : public testing::Test {
 protected:
  GroupsTest() {
    for (int64_t i = 0; i < 12; ++i) {
      const bool is_table = i % 5 != 0;
      specs_.push_back({.name = std::to_string(i),
                        .is_table = is_table,
                        .shape = {1 + i},
                        .rule = Rule::From(Adam{}),
                        .retention = i % 5 == 1 ? Retention{2, 5} : Retention{}});
    }
  }

  std::vector<TableUpdate> RandomUpdates() {
    std::vector<TableUpdate> updates;
    for (const Spec& spec : specs_) {
      TableUpdate& update = updates.emplace_back(TableUpdate{&spec});
      update.ids.resize(spec.is_table ? random_.Below(3) * random_.Below(20) : 1);
      for (uint64_t& id : update.ids) id = random_.Below(2000);
      update.gradients.resize(update.ids.size() * spec.elements());
      for (float& value : update.gradients) value = static_cast<float>(random_.Unit());
    }
    return updates;
  }

  std::vector<Spec> specs_;
  Random random_{1};
};

TEST_F(GroupsTest, SendersThatGroupTablesDifferentlyApplyEachOnce) {
  TwoCopies mixed(specs_, 1024 * kMiB);
  TwoCopies one_by_one(specs_, 1024 * kMiB);
  for (uint64_t batch = 1; batch <= 200; ++batch) {
    const std::vector<TableUpdate> updates = RandomUpdates();
    ASSERT_TRUE(one_by_one.Send(updates, batch, /*piece_bytes=*/64));
    ASSERT_TRUE(mixed.Send(updates, batch, 64 << random_.Below(8), /*frames=*/random_.Below(6)));
    ASSERT_TRUE(mixed.Send(updates, batch, 64 << random_.Below(8)));
    ASSERT_EQ(mixed.HeadDigest(), one_by_one.HeadDigest()) << batch;
    ASSERT_EQ(mixed.TailDigest(), one_by_one.HeadDigest()) << batch;
  }
}

TEST_F(GroupsTest, TheNextCopyStopsAtTheTableThatTheHeadHadNoMemoryFor) {
  for (size_t memory = 16 * kKiB; memory < 100 * kKiB; memory += 3 * kKiB) {
    TwoCopies chain(specs_, memory);
    for (uint64_t batch = 1; chain.Send(RandomUpdates(), batch, kBlockBytes);)
      ASSERT_LT(++batch, 1000U);
    ASSERT_EQ(chain.HeadDigest(), chain.TailDigest()) << memory;
  }
}

}  // namespace
}  // namespace gradwell
