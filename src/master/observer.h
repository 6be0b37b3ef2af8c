#pragma once

#include "base/worker.h"
#include "master/queue_server.h"
#include "master/server_watch.h"
#include "membership/membership.h"
#include "monitor/monitor.h"

namespace gradwell {

// Shows the monitor what the active master sees, until it is stopped. Nothing in training waits for
// it.
void Observe(const Membership& membership, ServerWatch& watch, QueueServer& queues,
             const Monitor::Term& term, const StopSignal& stop);

}  // namespace gradwell
