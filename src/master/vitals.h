#pragma once

#include <functional>
#include <map>
#include <optional>

#include "monitor/sighting.h"

namespace gradwell {

// When each reactor of the servers was last heard, and what it said of its usage. No decision rests
// on it: it is for people to see.
class Vitals {
 public:
  void Expect(Copy reactor, Clock::time_point now);
  void Hear(Copy reactor, const wire::Usage& usage, Clock::time_point now);
  void NoteHeartbeat(Copy reactor, Clock::time_point now) { reactors_[reactor].heard = now; }
  void NoteBreak(Copy reactor, bool is_gone, Clock::time_point now);
  // Keeps only the servers for which it returns true.
  void Keep(const std::function<bool(Incarnation)>& is_kept);

  std::map<Incarnation, Pulse> Pulses(Clock::time_point now) const;
  std::map<Incarnation, wire::Usage> Usages() const;

 private:
  struct Reactor {
    Clock::time_point heard;
    std::optional<Clock::time_point> broke;  // For the first time since then.
    bool is_gone = false;
    std::optional<wire::Usage> usage;
  };

  std::map<Copy, Reactor> reactors_;
};

}  // namespace gradwell
