#include "master/vitals.h"

#include <algorithm>

namespace gradwell {

void Vitals::Expect(Copy lane, Clock::time_point now) { lanes_.try_emplace(lane, Lane{now}); }

void Vitals::Hear(Copy lane, const wire::Usage& usage, Clock::time_point now) {
  lanes_[lane] = {.heard = now, .usage = usage};
}

void Vitals::NoteBreak(Copy lane, bool is_gone, Clock::time_point now) {
  Lane& broken = lanes_.try_emplace(lane, Lane{now}).first->second;
  broken.broke = broken.broke.value_or(now);
  broken.is_gone |= is_gone;
}

void Vitals::Keep(const std::function<bool(Incarnation)>& is_kept) {
  std::erase_if(lanes_, [&](const auto& each) { return !is_kept(each.first.server); });
}

std::map<Incarnation, Pulse> Vitals::Pulses(Clock::time_point now) const {
  std::map<Incarnation, Pulse> pulses;
  for (const auto& [copy, lane] : lanes_) {
    Pulse& pulse = pulses[copy.server];
    pulse.silence = std::max<Seconds>(pulse.silence, now - lane.heard);
    if (lane.is_gone) pulse.since_death = now - lane.broke.value_or(now);
    if (lane.usage) pulse.masterless = Seconds(lane.usage->masterless_seconds());
  }
  return pulses;
}

std::map<Incarnation, wire::Usage> Vitals::Usages() const {
  std::map<Incarnation, wire::Usage> usages;
  for (const auto& [copy, lane] : lanes_) {
    if (lane.usage) AddUsage(*lane.usage, usages[copy.server]);
  }
  for (const auto& [copy, lane] : lanes_) {
    if (!lane.usage || lane.is_gone) usages.erase(copy.server);
  }
  return usages;
}

}  // namespace gradwell
