#pragma once

#include <string>
#include <vector>

#include "agent/job.h"
#include "launch/child.h"
#include "membership/endpoint.h"
#include "membership/membership.h"

namespace gradwell {

// The command lines of what an agent starts.
struct Programs {
  std::string executable;
  uint64_t agent = 0;
  EndpointOptions endpoint;
  MembershipOptions membership;
  size_t memory_limit_bytes = 0;  // Of each server. Zero for a share of the machine's.
  std::string spill_directory;

  // One of `neighbours` servers on this machine.
  Program Server(const std::string& cluster, uint32_t neighbours, bool has_trainers) const;
  Program For(const Job& job, const Unit& unit, const std::string& cluster) const;
};

}  // namespace gradwell
