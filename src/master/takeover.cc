#include "master/takeover.h"

#include <algorithm>
#include <utility>

#include "base/broken_rule.h"

namespace gradwell {
namespace {

constexpr int kMostLeasesToWait = 64;

}  // namespace

bool Takeover::IsDue(Revision tenure, bool passed, Seconds lease, Clock::time_point now) {
  // Time for which this process stood still says nothing of the other.
  const Seconds elapsed = std::min<Seconds>(now - last_probe_.value_or(now), lease / 2);
  last_probe_ = now;
  const bool is_new = std::exchange(tenure_, tenure) != tenure;
  failing_ = passed || is_new ? Seconds(0) : failing_ + elapsed;
  if (passed && now - last_takeover_ > 4 * leases_to_wait_ * lease) leases_to_wait_ = 1;
  return failing_ > leases_to_wait_ * lease && !IsBroken(BrokenRule::kTakeover);
}

void Takeover::NoteTakeover(Clock::time_point now) {
  last_takeover_ = now;
  leases_to_wait_ = std::min(2 * leases_to_wait_, kMostLeasesToWait);
}

}  // namespace gradwell
