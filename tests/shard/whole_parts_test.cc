// Two trainers send one batch, each with negatives of its own, through the client's own encoding.
#include <gtest/gtest.h>

#include <numeric>

#include "support/updater.h"

namespace gradwell {
namespace {

class WholePartsTest : public testing::Test {
 protected:
  static constexpr size_t kDim = 1024;  // A piece then has 64 rows.
  static constexpr size_t kPositives = 150;

  // One trainer's version of a batch, which it sends a frame at a time.
  struct Sender {
    Sender(const std::vector<Spec>& tables, uint64_t batch, std::vector<uint64_t> chosen,
           bool whole, const DistinctIds* lookup = nullptr)
        : ids(std::move(chosen)), gradients(ids.size() * kDim, -1) {
      if (whole) plan.KeepTablesWhole();
      for (const Spec& table : tables) {
        plan.WriteRows({&table, KeyOf(table.name)}, wire::PUSH,
                       lookup != nullptr ? RowIds(lookup) : RowIds(ids), gradients);
      }
      exchange.Begin({&task, batch}, 0);
    }

    bool SendFrame(Shard& shard) {
      wire::Request request;
      wire::Pieces pieces;
      if (!exchange.NextRequest(0, request, pieces)) return false;
      Buffer buffer;
      pieces.CopyAllTo(buffer.Resize(pieces.size()).data());
      Bytes payload = buffer.bytes();
      Answers answers;
      Shard::Progress progress;
      shard.Execute(request, request.sections(0), payload, answers, progress);
      exchange.OnReplyComplete(0);
      return true;
    }

    std::vector<uint64_t> ids;
    std::vector<float> gradients;
    wire::TaskStream task;
    Routing routing = Routing::To({{{}}, {{.members = {{}}}}});
    Plan plan{1};
    Exchange exchange{routing, plan, StreamId{}, /*frame_weight=*/1};
  };

  WholePartsTest() {
    for (const Spec& table : tables_) Updater(random_.Next()).Declare(table, {&shard_});
  }

  std::vector<uint64_t> WithNegatives() {
    std::vector<uint64_t> ids(kPositives);
    std::iota(ids.begin(), ids.end(), 0);
    for (uint64_t count = random_.Below(100); count > 0; --count) {
      ids.insert(ids.begin() + static_cast<ptrdiff_t>(random_.Below(ids.size())),
                 1000 + random_.Below(200));
    }
    return ids;
  }

  void ExpectSteps(uint64_t steps) {
    std::vector<uint64_t> ids(kPositives);
    std::iota(ids.begin(), ids.end(), 0);
    ids.resize(RoundUp(ids.size(), kAlignedRows / 2));
    wire::Part pull;
    pull.set_action(wire::PULL);
    pull.set_rows(kPositives);
    pull.set_reply_bytes(kPositives * kDim * sizeof(float));
    for (const Spec& table : tables_) {
      Answers answers;
      answers.Reset(pull.reply_bytes());
      shard_.parameter(KeyOf(table.name))->Read(pull, std::as_bytes(std::span(ids)), answers);
      const auto* rows = static_cast<const float*>(answers.payload().remaining()[0].iov_base);
      for (size_t row = 0; row < kPositives; ++row)
        ASSERT_EQ(rows[row * kDim], steps) << "row " << row;
    }
    const wire::ShardHead head = shard_.SaveHead();
    for (const wire::ShardHead::Parameter& table : head.parameters())
      EXPECT_EQ(table.steps(), steps);
  }

  const std::vector<Spec> tables_ = {
      {.name = "users", .is_table = true, .shape = {kDim}, .rule = Rule::From(SGD{.lr = 1.0})},
      {.name = "items", .is_table = true, .shape = {kDim}, .rule = Rule::From(SGD{.lr = 1.0})}};
  Random random_{1};
  MemoryPool pool_;
  Shard shard_{ShardId{0}, 1, pool_};
};

TEST_F(WholePartsTest, TheBatchesOwnIdsGetOneStepWhereverEitherSenderStops) {
  for (uint64_t batch = 1; batch <= 30; ++batch) {
    Sender stops(tables_, batch, WithNegatives(), /*whole=*/true);
    Sender finishes(tables_, batch, WithNegatives(), /*whole=*/true);
    do {
      if (random_.Below(2) == 0) stops.SendFrame(shard_);
    } while (finishes.SendFrame(shard_));
    ExpectSteps(batch);
  }
}

// The first release sent batches in pieces, and its checkpoints have marks after any of those.
TEST_F(WholePartsTest, AMarkBetweenPiecesIsResumedFrom) {
  for (uint64_t pieces = 0; pieces <= 8; ++pieces) {
    const std::vector<uint64_t> ids = WithNegatives();
    Sender first_release(tables_, pieces + 1, ids, /*whole=*/false);
    for (uint64_t sent = 0; sent < pieces; ++sent) first_release.SendFrame(shard_);
    for (Sender resumed(tables_, pieces + 1, ids, /*whole=*/true); resumed.SendFrame(shard_);) {
    }
    ExpectSteps(pieces + 1);
  }
}

TEST_F(WholePartsTest, SoIsOneFromALookupWhoseIdsThatReleaseSorted) {
  for (uint64_t pieces = 0; pieces <= 6; ++pieces) {
    std::vector<uint64_t> ids(kPositives);
    std::iota(ids.begin(), ids.end(), 0);
    Sender first_release(tables_, pieces + 1, ids, /*whole=*/false);
    for (uint64_t sent = 0; sent < pieces; ++sent) first_release.SendFrame(shard_);
    random_.Shuffle(ids);
    DistinctIds lookup;
    lookup.Assign({{{ids}}}, 1);
    for (Sender resumed(tables_, pieces + 1, ids, /*whole=*/true, &lookup);
         resumed.SendFrame(shard_);) {
    }
    ExpectSteps(pieces + 1);
  }
}

}  // namespace
}  // namespace gradwell
