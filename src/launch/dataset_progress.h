// What a launcher needs to know of its trainers' datasets.
#pragma once

#include <string>
#include <vector>

#include "membership/status.h"

namespace gradwell {

// Of their tasks.
uint64_t CountDone(const std::vector<DatasetStatus>& datasets);
// A line for each dataset that has given tasks up, each after a newline.
std::string DescribeFailures(const std::vector<DatasetStatus>& datasets);
bool HaveEndedInFailure(const std::vector<DatasetStatus>& datasets);
// For a run that has succeeded.
void WarnOfUnfinished(const std::vector<DatasetStatus>& datasets);

}  // namespace gradwell
