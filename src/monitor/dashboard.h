#pragma once

#include <vector>

#include "http/server.h"
#include "membership/membership.h"
#include "monitor/monitor.h"

namespace gradwell {

// A master's routes: the dashboard's files, and the data that it shows. A standby answers them too,
// by asking the active master. Both must outlive the routes.
std::vector<HttpRoute> DashboardRoutes(const Membership& membership, const Monitor& monitor);

}  // namespace gradwell
