// The JSON in which users see a cluster. docs/http.md lists its fields.
#pragma once

#include "monitor/masters_word.h"

namespace gradwell {

Json DescribeStatus(const ClusterStatus& status, const MastersWord& word);

Json DescribeAgent(const AgentIdentity& agent);
// The same, and its machine.
Json DescribeAgent(const Member& agent);

// As text, since many readers of JSON round a number of 64 bits.
std::string IdText(uint64_t id);

bool HasCheckpoints(const ClusterStatus& status);

}  // namespace gradwell
