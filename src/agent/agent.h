#pragma once

#include <functional>
#include <string>

#include "agent/archive.h"
#include "membership/endpoint.h"
#include "membership/membership.h"

namespace gradwell {

struct AgentOptions {
  // With none, it serves an embedded store at `endpoint.listen`.
  std::string cluster;
  EndpointOptions endpoint;
  MembershipOptions membership;  // Its credentials must have a token.
  std::string state_directory;
  uint32_t servers = 0;           // For the cluster itself, apart from any job's.
  size_t memory_limit_bytes = 0;  // Of each server. Zero for a share of the machine's.
  std::string spill_directory;    // The same. Empty for none.
  size_t upload_limit_bytes = kMaxUploadBytes;
};

// Binds its ports, hands `announce` the URL of its job API, registers, and runs what is placed on
// it. Ends only by throwing, as after Ctrl-C, and leaves no process behind.
[[noreturn]] void RunAgent(const std::string& executable, AgentOptions options,
                           const std::function<void(std::string_view)>& announce);

}  // namespace gradwell
