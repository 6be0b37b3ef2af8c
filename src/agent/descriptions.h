// The JSON in which users see agents and jobs. docs/jobs.md lists its fields.
#pragma once

#include "agent/job.h"

namespace gradwell {

Json DescribeAgent(const AgentIdentity& agent);
// The same, and its machine.
Json DescribeAgent(const Member& agent);
Json DescribeJob(const Job& job, const std::string& cluster);

}  // namespace gradwell
