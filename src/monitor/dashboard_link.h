#pragma once

#include <string>

#include "records/records.h"

namespace gradwell {

// The address of a master's dashboard, to be written to the descriptor `output`. It carries the
// user's default token if the master has that one, unless other users could read it there.
std::string DashboardLink(const Member& master, int output);

}  // namespace gradwell
