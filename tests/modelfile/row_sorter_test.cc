#include "modelfile/row_sorter.h"

#include <gtest/gtest.h>

#include <map>

#include "base/random.h"

namespace gradwell {
namespace {

TEST(RowSorterTest, GivesTheLastRowOfEachIdInSignedOrderHoweverItSpills) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Random random(seed);
    const size_t dim = std::array{0, 1, 700}[seed % 3];
    RowSorter sorter(dim);
    std::map<int64_t, float> last;
    for (int i = 0; i < 6000; ++i) {
      const uint64_t id = Mix64(random.Below(4000));
      sorter.Add(
          id,
          std::vector<float>(dim, last[static_cast<int64_t>(id)] = static_cast<float>(i)).data());
      if (seed > 2 && random.Below(seed < 9 ? 2000 : 100) == 0) sorter.Spill();
    }
    std::vector<int64_t> expected_ids;
    std::vector<float> expected_rows;
    for (const auto& [id, value] : last) {
      expected_ids.push_back(id);
      expected_rows.insert(expected_rows.end(), dim, value);
    }
    std::vector<int64_t> ids;
    std::vector<float> rows;
    EXPECT_EQ(sorter.CountRows(), last.size());
    sorter.VisitIds(
        [&](auto some, auto /*rows*/) { ids.insert(ids.end(), some.begin(), some.end()); });
    sorter.VisitRows(
        [&](auto /*ids*/, auto some) { rows.insert(rows.end(), some.begin(), some.end()); });
    EXPECT_EQ(ids, expected_ids) << seed;
    EXPECT_EQ(rows, expected_rows) << seed;
  }
}

}  // namespace
}  // namespace gradwell
