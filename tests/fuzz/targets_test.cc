#include <gtest/gtest.h>

#include "base/random.h"
#include "fuzz/target.h"

namespace gradwell::fuzz {
namespace {

class FuzzTest : public testing::TestWithParam<std::string> {};

TEST_P(FuzzTest, SeedsAreAcceptedAndDamagedOnesDoNoHarm) {
  const Target& target = Targets().at(GetParam());
  Random random(1);
  size_t refused = 0;
  for (const std::string& seed : target.seeds()) {
    EXPECT_NO_THROW(target.parse(seed)) << seed;
    for (int trial = 0; trial < 300; ++trial) {
      std::string input = seed;
      for (uint64_t i = random.Below(4); i < 4; ++i)
        input[random.Below(input.size())] = static_cast<char>(random.Next());
      if (random.Below(8) == 0) input.resize(random.Below(input.size()));
      refused += target.Run(input) ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 30U);
}

std::vector<std::string> Names() {
  std::vector<std::string> names;
  for (const auto& [name, target] : Targets()) names.push_back(name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Parsers, FuzzTest, testing::ValuesIn(Names()),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace gradwell::fuzz
