#pragma once

#include <vector>

#include "agent/uploads.h"
#include "http/server.h"

namespace gradwell {

// The job API, which docs/http.md describes. The arguments must outlive the routes, whose waits end
// once `stop` is raised.
std::vector<HttpRoute> JobRoutes(const Fleet& fleet, const Home& home, const Uploads& uploads,
                                 const StopSignal& stop);

}  // namespace gradwell
