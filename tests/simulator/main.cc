// Usage: gradwell_simulator (safety | liveness | days | RULE) FIRST_SEED COUNT
//
// Runs the production servers, masters and clients on a simulated operating system, network, disk
// and store. One seed is traced. With a rule to switch off, it
// succeeds, and stops, when a seed fails in a way that the rule is there to prevent.
#include <fmt/format.h>

#include <cstdio>
#include <map>
#include <set>
#include <string_view>

#include "base/log.h"
#include "base/parse.h"
#include "simulator/simulation.h"

namespace gradwell::sim {
namespace {

struct Trial {
  Mode mode;
  BrokenRule broken = BrokenRule::kNone;
  std::set<Symptom> expected;
};

const std::map<std::string_view, Trial> trials = {
    {"safety", {Mode::kSafety}},
    {"liveness", {Mode::kLiveness}},
    {"days", {Mode::kDays}},
    {"marks", {Mode::kSafety, BrokenRule::kMarks, {Symptom::kDoubledUpdate}}},
    {"wait-for-chain", {Mode::kSafety, BrokenRule::kWaitForChain, {Symptom::kLostUpdate}}},
    {"epochs",
     {Mode::kSafety, BrokenRule::kEpochs, {Symptom::kLostUpdate, Symptom::kCopiesDiffer}}},
    {"wait-for-removal", {Mode::kSafety, BrokenRule::kWaitForRemoval, {Symptom::kLostUpdate}}},
    {"wait-for-joiner", {Mode::kSafety, BrokenRule::kWaitForJoiner, {Symptom::kLostUpdate}}},
    {"named-pulls", {Mode::kSafety, BrokenRule::kNamedPulls, {Symptom::kWrongModel}}},
    {"evictions", {Mode::kSafety, BrokenRule::kEvictions, {Symptom::kCopiesDiffer}}},
    {"read-lease", {Mode::kSafety, BrokenRule::kReadLease, {Symptom::kStalePull}}},
    {"wait-out-lease", {Mode::kSafety, BrokenRule::kWaitOutLease, {Symptom::kStalePull}}},
    {"common-past",
     {Mode::kSafety, BrokenRule::kCommonPast, {Symptom::kLostUpdate, Symptom::kCopiesDiffer}}},
    {"tasks-first", {Mode::kSafety, BrokenRule::kTasksFirst, {Symptom::kLostUpdate}}},
    {"generations", {Mode::kSafety, BrokenRule::kGenerations, {Symptom::kLostUpdate}}},
    {"one-round", {Mode::kSafety, BrokenRule::kOneRound, {Symptom::kUnexpectedError}}},
    {"whole-parts",
     {Mode::kSafety, BrokenRule::kWholeParts, {Symptom::kLostUpdate, Symptom::kDoubledUpdate}}},
    {"stored-segments",
     {Mode::kSafety, BrokenRule::kStoredSegments, {Symptom::kLostUpdate, Symptom::kDoubledUpdate}}},
    {"heartbeats", {Mode::kLiveness, BrokenRule::kHeartbeats, {Symptom::kNoProgress}}},
    {"takeover", {Mode::kLiveness, BrokenRule::kTakeover, {Symptom::kNoProgress}}},
    {"headroom", {Mode::kLiveness, BrokenRule::kHeadroom, {Symptom::kNoProgress}}},
    {"disk-deadline", {Mode::kLiveness, BrokenRule::kDiskDeadline, {Symptom::kNoProgress}}}};

// Returns whether the outcome is the one that is wanted.
bool RunSeeds(const Trial& trial, uint64_t first, uint64_t count) {
  constexpr uint64_t kMostShown = 5;
  Break(trial.broken);
  Tally tally;
  uint64_t failures = 0;
  bool found_expected = false;
  uint64_t seed = first;
  for (; seed < first + count && !found_expected; ++seed) {
    try {
      Simulate(seed, trial.mode, tally);
    } catch (const std::exception& error) {
      const auto* violation = dynamic_cast<const Violation*>(&error);
      found_expected = violation != nullptr && trial.expected.contains(violation->symptom());
      if (failures++ < kMostShown || found_expected)
        fmt::print("seed {}: {}\n", seed, error.what());
    }
  }
  for (const auto& [kind, times] : tally) fmt::print("{:>10}  {}\n", times, kind);
  fmt::print("{} of {} seeds failed\n", failures, seed - first);
  return trial.expected.empty() ? failures == 0 : found_expected;
}

}  // namespace
}  // namespace gradwell::sim

int main(int argc, char** argv) {
  using gradwell::ParseWhole;
  const auto trial = gradwell::sim::trials.find(argc == 4 ? argv[1] : "");
  const std::optional<uint64_t> first = ParseWhole<uint64_t>(argc == 4 ? argv[2] : "");
  const std::optional<uint64_t> count = ParseWhole<uint64_t>(argc == 4 ? argv[3] : "");
  if (trial == gradwell::sim::trials.end() || !first || !count) {
    std::fputs("usage: gradwell_simulator (safety | liveness | days | RULE) FIRST_SEED COUNT\n",
               stderr);
    return 2;
  }
  // Above every level, since even errors are expected here.
  if (*count > 1)
    gradwell::SetLogLevel(gradwell::LogLevel{gradwell::Number(gradwell::LogLevel::kError) + 1});
  return gradwell::sim::RunSeeds(trial->second, *first, *count) ? 0 : 1;
}
