// Says in words how data is read, so that nothing is retyped or skipped silently.
#pragma once

#include <string>

#include "models/schema.h"
#include "models/survey.h"

namespace gradwell {

// Each returns whole lines.
std::string DescribeSchema(const Schema& schema);
std::string DescribeSurvey(const Survey& survey);

}  // namespace gradwell
