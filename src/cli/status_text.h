#pragma once

#include <string>

#include "monitor/masters_word.h"

namespace gradwell {

// The dashboard's picture as whole lines, with no control characters from users' names.
std::string StatusText(const ClusterStatus& status, const MastersWord& word);

}  // namespace gradwell
