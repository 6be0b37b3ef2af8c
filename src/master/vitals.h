#pragma once

#include <functional>
#include <map>
#include <optional>

#include "monitor/sighting.h"

namespace gradwell {

// When each lane of the servers was last heard, and what it said of its usage. No decision rests on
// it: it is for people to see.
class Vitals {
 public:
  void Expect(Copy lane, Clock::time_point now);
  void Hear(Copy lane, const wire::Usage& usage, Clock::time_point now);
  void NoteBreak(Copy lane, bool is_gone, Clock::time_point now);
  // Keeps only the servers for which it returns true.
  void Keep(const std::function<bool(Incarnation)>& is_kept);

  std::map<Incarnation, Pulse> Pulses(Clock::time_point now) const;
  std::map<Incarnation, wire::Usage> Usages() const;

 private:
  struct Lane {
    Clock::time_point heard;
    std::optional<Clock::time_point> broke;  // For the first time since then.
    bool is_gone = false;
    std::optional<wire::Usage> usage;
  };

  std::map<Copy, Lane> lanes_;
};

}  // namespace gradwell
