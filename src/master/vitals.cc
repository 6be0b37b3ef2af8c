#include "master/vitals.h"

#include <algorithm>

namespace gradwell {

void Vitals::Expect(Copy reactor, Clock::time_point now) {
  reactors_.try_emplace(reactor, Reactor{now});
}

void Vitals::Hear(Copy reactor, const wire::Usage& usage, Clock::time_point now) {
  reactors_[reactor] = {.heard = now, .usage = usage};
}

void Vitals::NoteBreak(Copy reactor, bool is_gone, Clock::time_point now) {
  Reactor& broken = reactors_.try_emplace(reactor, Reactor{now}).first->second;
  broken.broke = broken.broke.value_or(now);
  broken.is_gone |= is_gone;
}

void Vitals::Keep(const std::function<bool(Incarnation)>& is_kept) {
  std::erase_if(reactors_, [&](const auto& each) { return !is_kept(each.first.server); });
}

std::map<Incarnation, Pulse> Vitals::Pulses(Clock::time_point now) const {
  std::map<Incarnation, Pulse> pulses;
  for (const auto& [copy, reactor] : reactors_) {
    Pulse& pulse = pulses[copy.server];
    pulse.silence = std::max<Seconds>(pulse.silence, now - reactor.heard);
    if (reactor.is_gone) pulse.since_death = now - reactor.broke.value_or(now);
    if (reactor.usage) pulse.masterless = Seconds(reactor.usage->masterless_seconds());
  }
  return pulses;
}

std::map<Incarnation, wire::Usage> Vitals::Usages() const {
  std::map<Incarnation, wire::Usage> usages;
  for (const auto& [copy, reactor] : reactors_) {
    if (reactor.usage) AddUsage(*reactor.usage, usages[copy.server]);
  }
  for (const auto& [copy, reactor] : reactors_) {
    if (!reactor.usage || reactor.is_gone) usages.erase(copy.server);
  }
  return usages;
}

}  // namespace gradwell
