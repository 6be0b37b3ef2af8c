#pragma once

#include "http/metrics.h"
#include "membership/roster.h"
#include "monitor/activity.h"

namespace gradwell {

// The active master's metrics. docs/monitoring.md lists them.
void MeasureCluster(const Roster& roster, const Activity& activity, Metrics& metrics);

}  // namespace gradwell
