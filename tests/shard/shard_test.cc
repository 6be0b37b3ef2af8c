// The shard's rules, with no network: each test hands it sections and reads the counters back.
#include <gtest/gtest.h>

#include <algorithm>

#include "base/random.h"
#include "chain/shard_set.h"
#include "wire/parts.h"

namespace gradwell {
namespace {

using wire::Refusal;

constexpr int kAccepted = -1;

Spec Counter(const std::string& name) {
  return {.name = name, .dtype = DType::kInt64, .shape = {1}};
}

class ShardTest : public testing::Test {
 protected:
  ShardTest() {
    shards_.Follow({{.epoch = kFixedEpoch, .members = {Copy()}}});
    std::sort(names_.begin(), names_.end(), [](auto& a, auto& b) { return KeyOf(a) < KeyOf(b); });
    for (const std::string& name : names_) Control(wire::DECLARE, name, 1);
    Control(wire::COMMIT, "", 1);
  }

  // Adds 1 to some of the counters, given by their order. `after` is the counter that the update's
  // previous part wrote.
  int Add(uint64_t stream, uint64_t number, const std::vector<size_t>& counters, bool ends = true,
          std::optional<size_t> after = std::nullopt) {
    wire::Section section;
    section.set_number(number);
    section.set_ends_update(ends);
    if (after) {
      section.set_from_parameter(Number(KeyOf(names_[*after])));
      section.set_from_block(1);
    }
    for (const size_t counter : counters)
      AddPart(section, wire::PUSH, names_[counter]).set_sent_bytes(8);
    return Run(stream, section);
  }

  int Control(wire::Action action, const std::string& name, uint64_t term) {
    wire::Section section;
    section.set_number(1);
    wire::Part& part = AddPart(section, action, name);
    part.set_term(term);
    if (action == wire::DECLARE) wire::Encode(Counter(name), *part.mutable_spec());
    if (action == wire::PUSH) part.set_sent_bytes(8);
    return Run(UniqueNumber(), section);
  }

  int64_t Count(const std::string& name) {
    wire::Section section;
    AddPart(section, wire::PULL, name).set_reply_bytes(8);
    EXPECT_EQ(Run(0, section), kAccepted);
    return *static_cast<const int64_t*>(answers_.payload().remaining()[0].iov_base);
  }

  std::vector<int64_t> Counts() { return {Count(names_[0]), Count(names_[1]), Count(names_[2])}; }

 private:
  static wire::Part& AddPart(wire::Section& section, wire::Action action, const std::string& name) {
    wire::Part& part = *section.add_parts();
    part.set_action(action);
    part.set_parameter(Number(KeyOf(name)));
    return part;
  }

  int Run(uint64_t stream, const wire::Section& section) {
    wire::Request request;
    request.set_stream(stream);
    (*request.add_sections() = section).set_epoch(Number(kFixedEpoch));
    std::vector<int64_t> ones;
    for (const wire::Part& part : section.parts())
      ones.resize(ones.size() + wire::Padded(part.sent_bytes()) / 8, 1);
    const auto payload = std::make_shared<Buffer>();
    CopyBytes(std::as_bytes(std::span(ones)), payload->Resize(8 * ones.size()).data());
    ShardSet::Receipts receipts;
    shards_.Execute(request, payload, answers_, {}, receipts);
    return answers_.reply().has_refusal() ? answers_.reply().refusal().reason() : kAccepted;
  }

  MemoryPool pool_;
  ShardSet shards_{1, {}, pool_};
  Answers answers_;
  std::vector<std::string> names_ = {"a", "b", "c"};
};

using Values = std::vector<int64_t>;

TEST_F(ShardTest, AResentUpdateIsAcknowledgedAndNotApplied) {
  for (const uint64_t number : {1, 1, 2, 1, 2}) EXPECT_EQ(Add(7, number, {0, 2}), kAccepted);
  EXPECT_EQ(Counts(), (Values{2, 0, 2}));
}

TEST_F(ShardTest, AResendFillsInOnlyWhatIsMissing) {
  EXPECT_EQ(Add(7, 1, {0, 1}, false), kAccepted);
  EXPECT_EQ(Add(7, 1, {0, 1, 2}), kAccepted);
  EXPECT_EQ(Counts(), (Values{1, 1, 1}));
}

TEST_F(ShardTest, AGapIsRefused) {
  EXPECT_EQ(Add(7, 2, {0}), Refusal::GAP);
  EXPECT_EQ(Add(7, 1, {0}, false), kAccepted);
  EXPECT_EQ(Add(7, 2, {0}), Refusal::GAP) << "update 1 has not ended";
  EXPECT_EQ(Add(7, 1, {2}, true, 1), Refusal::GAP) << "the part before it never came";
  EXPECT_EQ(Counts(), (Values{1, 0, 0}));
}

TEST_F(ShardTest, AnEmptyUpdateTakesANumber) {
  EXPECT_EQ(Add(7, 1, {}), kAccepted);
  EXPECT_EQ(Add(7, 1, {0}), kAccepted);
  EXPECT_EQ(Add(7, 2, {1}), kAccepted);
  EXPECT_EQ(Counts(), (Values{0, 1, 0}));
}

TEST_F(ShardTest, WritesOutOfOrderOrWithoutANumberAreRefused) {
  EXPECT_EQ(Add(7, 0, {0}), Refusal::INVALID);
  EXPECT_EQ(Add(7, 1, {1, 0}), Refusal::INVALID);
  EXPECT_EQ(Counts(), (Values{0, 1, 0}));
}

// Several senders on each stream, each of which keeps going back, as after a broken connection.
TEST_F(ShardTest, AnyInterleavingOfResendsAppliesEachPartOnce) {
  constexpr uint64_t kStreams = 3;
  constexpr uint64_t kUpdates = 50;
  Random random(1);
  std::vector<uint64_t> cursors(3 * kStreams);
  while (*std::min_element(cursors.begin(), cursors.end()) < 3 * kUpdates) {
    const size_t sender = random.Below(cursors.size());
    uint64_t& cursor = cursors[sender];
    if (cursor == 3 * kUpdates) continue;
    if (random.Below(8) == 0) cursor -= std::min(cursor, random.Below(6));
    const size_t part = cursor % 3;
    std::optional<size_t> after;
    if (part > 0) after = part - 1;
    ASSERT_EQ(Add(sender % kStreams, 1 + cursor / 3, {part}, part == 2, after), kAccepted);
    ++cursor;
  }
  EXPECT_EQ(Counts(), Values(3, kStreams * kUpdates));
}

TEST_F(ShardTest, ALaterTermReplacesAnUnsealedParameterAndFencesTheEarlier) {
  EXPECT_EQ(Control(wire::DECLARE, "new", 2), kAccepted);
  EXPECT_EQ(Control(wire::PUSH, "new", 2), kAccepted);
  EXPECT_EQ(Control(wire::PUSH, "new", 0), Refusal::SUPERSEDED) << "it is not sealed";
  EXPECT_EQ(Control(wire::DECLARE, "new", 3), kAccepted);
  for (const wire::Action action : {wire::PUSH, wire::DECLARE, wire::COMMIT}) {
    EXPECT_EQ(Control(action, "new", 2), Refusal::SUPERSEDED);
  }
  EXPECT_EQ(Control(wire::COMMIT, "", 3), kAccepted);
  EXPECT_EQ(Count("new"), 0);
  EXPECT_EQ(Control(wire::PUSH, "new", 3), Refusal::SUPERSEDED) << "it is sealed";
  EXPECT_EQ(Control(wire::DECLARE, "new", 4), Refusal::SUPERSEDED) << "it is sealed";
}

TEST_F(ShardTest, ANewTurnFencesAStalledOneBeforeItHasDeclaredAnything) {
  EXPECT_EQ(Control(wire::DECLARE, "new", 2), kAccepted);
  EXPECT_EQ(Control(wire::FENCE, "", 3), kAccepted);
  for (const wire::Action action : {wire::COMMIT, wire::FENCE, wire::DECLARE}) {
    EXPECT_EQ(Control(action, "other", 2), Refusal::SUPERSEDED);
  }
}

}  // namespace
}  // namespace gradwell
