#pragma once

#include <string>
#include <vector>

#include "membership/membership.h"

namespace gradwell {

// For an agent that is stopping, between its record's going and its daemons'. Returns once those
// have started elsewhere, so that its servers have others to hand their shards to. If there is
// nowhere else, or the store goes with it, it has its jobs take a checkpoint instead. Returns the
// jobs for which that failed, each with the reason.
std::vector<std::string> PartFromJobs(const std::string& cluster, const MembershipOptions& options,
                                      uint64_t agent, bool has_store);

}  // namespace gradwell
