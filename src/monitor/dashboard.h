#pragma once

#include <vector>

#include "membership/membership.h"
#include "monitor/monitor.h"
#include "net/http_server.h"

namespace gradwell {

// A master's routes: the dashboard's files, and the data that it shows. A standby answers them too,
// by asking the active master. Both must outlive the routes.
std::vector<HttpRoute> DashboardRoutes(const Membership& membership, const Monitor& monitor);

}  // namespace gradwell
