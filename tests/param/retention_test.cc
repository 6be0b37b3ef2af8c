#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/random.h"
#include "gradwell/error.h"
#include "param/table_rows.h"

namespace gradwell {
namespace {

Spec Bounded(const Retention& retention) {
  return {.name = "t",
          .is_table = true,
          .shape = {1},
          .rule = Rule::From(SGD{.lr = 1.0}),
          .retention = retention};
}

// The rules of Retention, with no thought for speed.
class Reference {
 public:
  explicit Reference(const Retention& retention) : retention_(retention) {}

  void Push(const std::vector<uint64_t>& ids) {
    ++step_;
    for (const uint64_t id : ids) {
      if (!rows_.contains(id) && ++Use(candidates_, id) < static_cast<float>(retention_.min_count))
        continue;
      candidates_.erase(id);
      ++Use(rows_, id);
    }
  }

  void Assign(const std::vector<uint64_t>& ids) {
    Erase(ids);
    for (const uint64_t id : ids) Use(rows_, id) = -1;
  }

  void Erase(const std::vector<uint64_t>& ids) {
    for (const uint64_t id : ids) rows_.erase(id), candidates_.erase(id);
  }

  void Evict() {
    for (Entries* entries : {&rows_, &candidates_}) {
      std::erase_if(*entries, [&](const auto& each) {
        return retention_.expire_after != 0 && step_ - each.second.step >= retention_.expire_after;
      });
      while (retention_.max_rows != 0 && entries->size() > retention_.max_rows) {
        entries->erase(std::min_element(entries->begin(), entries->end(), [](auto& a, auto& b) {
          return a.second.tick < b.second.tick;
        }));
      }
    }
  }

  size_t size() const { return rows_.size(); }
  float ValueOf(uint64_t id) const { return rows_.contains(id) ? rows_.at(id).value : 0; }

 private:
  struct Entry {
    float value = 0;
    uint64_t step = 0;
    uint64_t tick = 0;
  };
  using Entries = std::map<uint64_t, Entry>;

  float& Use(Entries& entries, uint64_t id) {
    Entry& entry = entries[id];
    entry = {entry.value, step_, ++tick_};
    return entry.value;
  }

  Retention retention_;
  Entries rows_;
  Entries candidates_;
  uint64_t step_ = 0;
  uint64_t tick_ = 0;
};

TEST(RetentionTest, AnyMixOfRulesAndWritesMatchesAReference) {
  std::vector<uint64_t> all(120);
  std::iota(all.begin(), all.end(), 0);
  MemoryPool pool;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Random random(seed);
    const Spec spec = Bounded({static_cast<uint32_t>(1 + random.Below(3)),
                               static_cast<uint32_t>(random.Below(2) * random.Below(20)),
                               random.Below(2) * random.Below(80)});
    TableRows table(spec, pool);
    Reference reference(spec.retention);
    for (int update = 0; update < 100; ++update) {
      random.Shuffle(all);
      const std::vector<uint64_t> ids(all.data(), all.data() + random.Below(30));
      const std::vector<float> minus_ones(ids.size(), -1);
      const uint64_t choice = random.Below(10);
      if (choice == 0) {
        table.Erase(ids), reference.Erase(ids);
      } else if (choice == 1) {
        table.Assign(ids, minus_ones), reference.Assign(ids);
      } else {
        if (choice == 2) table.MakeRoom(ids, /*is_push=*/true);
        table.Push(ids, spec.rule, minus_ones, true), reference.Push(ids);
      }
      std::vector<uint64_t> evicted;
      table.Evict(evicted), reference.Evict();
      std::vector<float> found(all.size());
      std::vector<float> expected(all.size());
      table.Read(all, found);
      std::transform(all.begin(), all.end(), expected.begin(),
                     [&](uint64_t id) { return reference.ValueOf(id); });
      ASSERT_EQ(found, expected) << "seed " << seed << ", update " << update;
      ASSERT_EQ(table.size(), reference.size());
    }
  }
}

TEST(RetentionTest, APushThatRunsOutOfMemoryCountsForNoCandidate) {
  const Spec spec = Bounded({.min_count = 2});
  MemoryPool pool(256 * kKiB);
  TableRows table(spec, pool);
  std::vector<uint64_t> ids(50'000);
  std::iota(ids.begin(), ids.end(), 0);
  const std::vector<float> ones(ids.size(), 1);
  const auto push = [&](size_t count) {
    table.Push(std::span(ids).first(count), spec.rule, std::span(ones).first(count), true);
  };
  push(2);
  EXPECT_THROW(push(ids.size()), ResourceExhausted);
  EXPECT_EQ(table.size(), 0U);
  push(3);
  EXPECT_EQ(table.size(), 2U);
}

}  // namespace
}  // namespace gradwell
