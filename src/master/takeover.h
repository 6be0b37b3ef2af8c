#pragma once

#include <optional>

#include "base/clock.h"
#include "store/store.h"

namespace gradwell {

// Decides when a master that keeps its lease, but does not do its work, is to be replaced. It has
// no I/O or clock. A wrong guess costs only time, since every write of a master is conditional on
// its tenure.
class Takeover {
 public:
  // Takes the outcome of one probe of the master of that tenure, and returns whether it has failed
  // them for long enough.
  bool IsDue(Revision tenure, bool passed, Seconds lease, Clock::time_point now);
  // Each takeover doubles the wait before the next, so that two masters which cannot reach each
  // other do not take turns for ever at the same pace.
  void NoteTakeover(Clock::time_point now);

 private:
  Revision tenure_ = Revision::kNone;
  Seconds failing_{0};
  std::optional<Clock::time_point> last_probe_;
  Clock::time_point last_takeover_;
  int leases_to_wait_ = 1;
};

}  // namespace gradwell
