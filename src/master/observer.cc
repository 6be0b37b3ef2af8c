#include "master/observer.h"

#include "base/wall_clock.h"

namespace gradwell {

void Observe(const Membership& membership, ServerWatch& watch, QueueServer& queues,
             const Monitor::Term& term, const StopSignal& stop) {
  Waiter waiter = Waiter(std::nullopt, stop).Silent();
  try {
    for (Clock::time_point next_reading;;) {
      // The roster first, so that a server which has left it has its last pulse.
      const std::shared_ptr<const Roster> roster = membership.roster();
      const Glance glance = {SecondsSince1970(), roster, membership.WhyNotInContact().empty(),
                             watch.TakePulses(*roster), queues.TakeDesertions()};
      std::optional<Reading> reading;
      if (Clock::now() >= next_reading) {
        next_reading = After(Clock::now(), wire::kUsageInterval);
        reading = queues.TakeReading();
        reading->servers = watch.TakeUsage();
      }
      term.See(glance, reading);
      membership.AwaitChange(
          *roster, waiter, {},
          std::min<Seconds>(Waiter::kCheckInterval, next_reading - Clock::now()));
    }
  } catch (const StoreWiped&) {
    return;  // The main thread reports it.
  }
}

}  // namespace gradwell
