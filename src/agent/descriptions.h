// The JSON in which users see jobs. docs/http.md lists its fields.
#pragma once

#include "agent/job.h"

namespace gradwell {

Json DescribeJob(const Job& job, const std::string& cluster);

}  // namespace gradwell
