// Usage: gradwell_simulator FIRST_SEED COUNT [RULE]
//
// Runs the production shard, chain, placement, queue, checkpoint and exchange code over a simulated
// clock, network, disk and store. One seed is traced. With a rule to switch off, it succeeds, and
// stops, when a seed fails.
#include <fmt/core.h>

#include "base/log.h"
#include "base/parse.h"
#include "simulator/simulation.h"

namespace gradwell::sim {
namespace {

const std::map<std::string_view, BrokenRule> rules = {
    {"", BrokenRule::kNone},
    {"marks", BrokenRule::kMarks},
    {"wait-for-chain", BrokenRule::kWaitForChain},
    {"epochs", BrokenRule::kEpochs},
    {"wait-for-removal", BrokenRule::kWaitForRemoval},
    {"wait-for-joiner", BrokenRule::kWaitForJoiner},
    {"tasks-first", BrokenRule::kTasksFirst},
    {"generations", BrokenRule::kGenerations},
    {"one-round", BrokenRule::kOneRound},
    {"named-pulls", BrokenRule::kNamedPulls},
    {"evictions", BrokenRule::kEvictions}};

// Returns how many failed.
uint64_t RunSeeds(uint64_t first, uint64_t count, BrokenRule broken) {
  constexpr uint64_t kMostShown = 5;
  MemoryPool pool;
  Tally tally;
  uint64_t failures = 0;
  uint64_t seed = first;
  for (; seed < first + count && (broken == BrokenRule::kNone || failures == 0); ++seed) {
    try {
      Simulate(seed, broken, pool, count == 1, tally);
    } catch (const std::exception& error) {
      if (failures++ < kMostShown) fmt::print("seed {}: {}\n", seed, error.what());
    }
  }
  for (const auto& [kind, times] : tally) fmt::print("{:>10}  {}\n", times, kind);
  fmt::print("{} of {} seeds failed\n", failures, seed - first);
  return failures;
}

}  // namespace
}  // namespace gradwell::sim

int main(int argc, char** argv) {
  using gradwell::ParseWhole;
  const std::optional<uint64_t> first = ParseWhole<uint64_t>(argc > 2 ? argv[1] : "");
  const std::optional<uint64_t> count = ParseWhole<uint64_t>(argc > 2 ? argv[2] : "");
  const auto rule = gradwell::sim::rules.find(argc > 3 ? argv[3] : "");
  if (!first || !count || rule == gradwell::sim::rules.end()) {
    std::fputs("usage: gradwell_simulator FIRST_SEED COUNT [RULE]\n", stderr);
    return 2;
  }
  gradwell::SetLogLevel(gradwell::LogLevel::kError);
  const bool failed = gradwell::sim::RunSeeds(*first, *count, rule->second) > 0;
  return failed == (rule->second != gradwell::BrokenRule::kNone) ? 0 : 1;
}
